// Building the page. Strings only ever become text nodes, so nothing from a cluster can be markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** @param {string} id */
function byId(id) {
  const node = document.getElementById(id);
  if (!node) throw new Error(`the page has no #${id}`);
  return node;
}

const NUMBERS = new Intl.NumberFormat("en");

/** @param {number} count */
function number(count) {
  return NUMBERS.format(count);
}

/**
 * @param {number} count
 * @param {string} one
 * @param {string} many
 */
function counted(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/**
 * Appends the first items, and a button for the next. The page stays small however much was found.
 * @template Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {number} step
 * @param {(item: Item) => HTMLElement} render
 */
function appendPaged(parent, items, step, render) {
  const more = element("button", "more");
  let shown = 0;
  /** @param {number} count */
  const show = (count) => {
    const nodes = items.slice(shown, shown + count).map(render);
    shown += nodes.length;
    more.before(...nodes);
    more.textContent = `${number(items.length - shown)} more…`;
    if (shown === items.length) more.remove();
    return nodes[0];
  };
  more.addEventListener("click", () => {
    const first = show(Math.max(step, 50));
    if (!first) return;
    const summary = first.querySelector("summary");
    if (!summary) first.tabIndex = -1;
    (summary ?? first).focus();
  });
  parent.append(more);
  show(step);
  return parent;
}

/**
 * Shows what stands in backticks as code.
 * @param {string} text
 */
function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 === 1 ? element("code", "", part) : part));
}

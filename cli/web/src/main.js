// Joins the controls to the view, and redraws when it changes. It runs last: `html.rs` joins the files of this folder
// into one script, so they share a scope and have no imports.

const TYPING_PAUSE_MS = 100;
const THEME_KEY = "kyverno-report-theme";
/** How many objects a note above the list names. */
const NOTES_SHOWN = 3;

const scan = readScan(byId("summary").textContent, byId("objects").textContent);
let view = parseView(location.hash);
/** Whether the last change was typed. Going back undoes a whole search, and not each letter of it. */
let isTyping = false;

/** @param {Facet | "search"} name */
function control(name) {
  return /** @type {HTMLInputElement | HTMLSelectElement} */ (byId(name));
}

/**
 * Changes the filter, as a step in the browser's history.
 * @param {Partial<Filter>} change
 */
function choose(change, wasTyped = false) {
  const before = formatView(view);
  view = { ...view, filter: { ...view.filter, search: control("search").value, ...change } };
  if (formatView(view) === before) return;
  if (wasTyped && isTyping) history.replaceState(null, "", `#${formatView(view)}`);
  else history.pushState(null, "", `#${formatView(view)}`);
  isTyping = wasTyped;
  draw();
  showTopOfList();
}

/** @type {Unfold} */
function unfold(owner, isOpen) {
  const others = view.open.filter((id) => id !== ownerId(owner));
  view = { ...view, open: isOpen ? [...others, ownerId(owner)] : others };
  history.replaceState(null, "", `#${formatView(view)}`);
}

function followAddress() {
  view = parseView(location.hash);
  isTyping = false;
  draw();
}

function draw() {
  const { filter, open } = view;
  const focused = document.activeElement?.id;
  const narrowed = narrow(scan.findings, filter);
  const shown = narrowed.filter((finding) => filter.results.includes(finding.result));
  const problems = shown.filter(isProblem);
  const groups = ownerGroups(shown, filter);
  byId("results").replaceChildren(...resultTiles(narrowed, filter, choose));
  byId("by-severity").replaceChildren(severityRing(problems, filter, choose));
  byId("by-policy").replaceChildren(...topBars("policy", problems, filter, choose));
  byId("by-namespace").replaceChildren(...topBars("namespace", problems, filter, choose));
  byId("count").textContent = `${counted(shown.length, "result")} in ${counted(groups.length, "owner")}`;
  const notes = cleanObjectsNamed(filter).map((text) => element("p", "card note", text));
  const list = groups.length > 0 ? ownerList(groups, open, unfold) : element("p", "card quiet", whyEmpty(narrowed));
  const isExplained = notes.length > 0 && narrowed.length === 0;
  byId("owners").replaceChildren(...notes, ...(isExplained ? [] : [list]));
  for (const facet of FACETS) showChoice(facet, filter[facet]);
  control("search").value = filter.search;
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** Scrolls back if the first rows are above the window, or under the filters that stick to its top. */
function showTopOfList() {
  const covered = Math.max(0, byId("filters").getBoundingClientRect().bottom);
  if (byId("heading").getBoundingClientRect().top < covered) byId("heading").scrollIntoView();
}

/**
 * Says of each object that the search names, and that has no problem, that it was scanned. Otherwise it could not be
 * told from a typo.
 * @param {Filter} filter
 */
function cleanObjectsNamed(filter) {
  const named = scan.resources.filter(namedBySearch(filter));
  if (named.length === 0) return [];
  const failing = new Set(scan.findings.filter(isProblem).flatMap(({ resource, owner }) => [resource, owner]));
  const judged = new Set(scan.findings.flatMap(({ resource, owner }) => [resource, owner]));
  const isChosen = (/** @type {Resource} */ { cluster, namespace }) =>
    ["", cluster].includes(filter.cluster) && ["", namespace].includes(filter.namespace);
  const clean = named.filter((resource) => isChosen(resource) && !failing.has(resource));
  const failure = scan.summary.hasBaseline ? "new failure" : "failure";
  return clean.slice(0, NOTES_SHOWN).map((resource) => {
    const verdict = judged.has(resource) ? `has no ${failure}` : "has no result";
    return `${ownerId(resource)} was scanned, and ${verdict}.`;
  });
}

/** @param {Finding[]} narrowed What passes the filters, whatever its result. */
function whyEmpty(narrowed) {
  const isFiltered = formatView({ ...view, open: [] }) !== "";
  if (isFiltered && narrowed.length === 0) return "No result matches these filters.";
  if (isFiltered) {
    const hidden = Object.entries(byResult(narrowed)).filter(([, count]) => count > 0);
    const counts = hidden.map(([result, count]) => `${number(count)} ${result}`).join(", ");
    return `Only results that are not ticked above match: ${counts}.`;
  }
  if (scan.summary.gaps.length > 0) return "Nothing failed in what could be checked, but the scan is incomplete.";
  return scan.summary.checkedSomething ? "There is no failure to show." : "There are no results.";
}

function showHeader() {
  const { version, timestamp, objects, rules, gaps } = scan.summary;
  const time = new Date(timestamp * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  const policies = counted(new Set(rules.map((rule) => rule.policy)).size, "policy", "policies");
  byId("byline").textContent = [counted(objects, "object"), policies, time, `kyverno ${version}`].join(" · ");
  byId("coverage").append(coveragePanel(scan));
  if (gaps.length > 0) document.title += " (incomplete)";
}

/** @param {Facet} facet */
function setUpMenu(facet) {
  const present = new Set(scan.findings.map(FACET_VALUE[facet]));
  const values = facet === "severity" ? SEVERITIES.filter((severity) => present.has(severity)) : [...present].sort();
  const menu = control(facet);
  for (const value of values.filter(Boolean)) menu.append(new Option(value, value));
  menu.addEventListener("change", () => choose({ [facet]: menu.value }));
}

/**
 * Selects a value in its menu. One that the report lacks, as from a link to an older report, is shown as such.
 * @param {Facet} facet
 * @param {string} value
 */
function showChoice(facet, value) {
  const menu = control(facet);
  menu.querySelector(".unknown")?.remove();
  menu.value = value;
  if (menu.value !== value) {
    const option = new Option(`${value} (not in this report)`, value, true, true);
    option.className = "unknown";
    menu.append(option);
  }
  menu.hidden = menu.childElementCount === 1;
}

function setUpSearch() {
  const search = control("search");
  let pending = 0;
  search.addEventListener("input", () => {
    window.clearTimeout(pending);
    pending = window.setTimeout(() => choose({}, true), TYPING_PAUSE_MS);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
  });
}

/** Returns the browser's storage, unless the page is in a sandbox that denies it. */
function storage() {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  storage()?.setItem(THEME_KEY, style.colorScheme);
}

document.documentElement.style.colorScheme = storage()?.getItem(THEME_KEY) ?? "";
showHeader();
for (const facet of FACETS) setUpMenu(facet);
setUpSearch();
byId("reset").addEventListener("click", () => choose(parseView("").filter));
byId("skip").addEventListener("click", () => byId("heading").focus());
byId("theme").addEventListener("click", switchTheme);
window.addEventListener("hashchange", followAddress);
draw();
byId("fallback").remove();
byId("report").hidden = false;

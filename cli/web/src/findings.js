// The list of findings: by top owner, then by policy, then by message.

/**
 * @typedef {object} Group
 * @property {Resource} owner
 * @property {Finding[]} findings
 * @property {number[]} severities How many of them are problems of each severity.
 * @property {boolean} isNamed Whether the search has the whole name of the owner, or of one of its objects.
 *
 * @typedef {(owner: Resource, isOpen: boolean) => void} Unfold Hears that the reader opened or closed an owner.
 */

const OWNERS_SHOWN = 40;
const POLICIES_SHOWN = 25;
const MESSAGES_SHOWN = 5;
const OBJECTS_SHOWN = 3;
/** With no more owners than this, the first starts open. */
const FEW_OWNERS = 5;
const UNREMARKABLE = ["pass", "skip"];

/**
 * Each top owner with its findings: those that the search names, and then the worst first.
 * @param {Finding[]} shown
 * @param {Filter} filter
 * @returns {Group[]}
 */
function ownerGroups(shown, filter) {
  const isNamed = namedBySearch(filter);
  const groups = [...groupBy(shown, (finding) => finding.owner)].map(([owner, findings]) => ({
    owner,
    findings,
    severities: bySeverity(findings.filter(isProblem)),
    isNamed: isNamed(owner) || findings.some((finding) => isNamed(finding.resource)),
  }));
  return groups.sort((a, b) => Number(b.isNamed) - Number(a.isNamed) || worstFirst(a.severities, b.severities));
}

/**
 * Orders two lists of counts by the highest severity at which they differ.
 * @param {number[]} a
 * @param {number[]} b
 */
function worstFirst(a, b) {
  const rank = a.findIndex((count, rank) => count !== b[rank]);
  return rank === -1 ? 0 : b[rank] - a[rank];
}

/**
 * @param {Group[]} groups
 * @param {string[]} open The ids of the owners that the reader has opened.
 * @param {Unfold} unfold
 */
function ownerList(groups, open, unfold) {
  /** @param {Group} group */
  const wasOpened = (group) => open.includes(ownerId(group.owner));
  const lastOpened = open.length > 0 ? groups.findLastIndex(wasOpened) : -1;
  const startsOpen = lastOpened === -1 && groups.length <= FEW_OWNERS ? groups[0] : undefined;
  return appendPaged(element("div", "card list"), groups, Math.max(OWNERS_SHOWN, lastOpened + 1), (group) =>
    ownerRow(group, group === startsOpen || wasOpened(group), unfold),
  );
}

/**
 * @param {Group} group
 * @param {boolean} open
 * @param {Unfold} unfold
 */
function ownerRow({ owner, findings, severities }, open, unfold) {
  const objects = new Set(findings.map((finding) => finding.resource)).size;
  const where = [owner.cluster, owner.namespace, owner.file, counted(objects, "object")].filter(Boolean).join(" · ");
  const others = UNREMARKABLE.map((result) => findings.filter((finding) => finding.result === result).length);
  const counts = [...severities, ...others];
  const badges = [...SEVERITIES, ...UNREMARKABLE].flatMap((tone, index) =>
    counts[index] > 0 ? [element("span", `badge ${tone}`, `${number(counts[index])} ${tone}`)] : [],
  );
  const heading = element(
    "summary",
    "",
    element("span", "kind", owner.kind),
    element("b", "name", owner.name),
    element("span", "where", where),
    element("span", "badges", ...badges),
  );
  const row = element("details", "owner", heading);
  const fill = () => {
    if (row.childElementCount > 1) return;
    const ownerFirst = findings.toSorted((a, b) => Number(b.resource === owner) - Number(a.resource === owner));
    const policies = [...groupBy(ownerFirst, ({ rule }) => `${rule.policy}\n${rule.title}`).values()];
    policies.sort((a, b) => policyRank(a) - policyRank(b));
    appendPaged(row, policies, POLICIES_SHOWN, policyBlock);
  };
  row.addEventListener("toggle", fill);
  // The click comes before the row changes, and unlike the toggle only from the reader.
  heading.addEventListener("click", () => unfold(owner, !row.open));
  row.open = open;
  if (open) fill();
  return row;
}

/**
 * The place of a policy in an owner's list: by its severity, and last if it has no problem there.
 * @param {Finding[]} findings Of one policy.
 */
function policyRank(findings) {
  return findings.some(isProblem) ? SEVERITIES.indexOf(findings[0].rule.severity) : SEVERITIES.length;
}

/** @param {Finding[]} findings Of one policy. */
function policyBlock(findings) {
  const badge = findings.some(isProblem) ? findings[0].rule.severity : findings[0].result;
  const { policy, title, description, category } = findings[0].rule;
  const about = element(
    "div",
    "about",
    element("h3", "", title || policy, " ", element("span", `badge ${badge}`, badge)),
    element("p", "source", [title && policy, category].filter(Boolean).join(" · ")),
    element("p", "description", ...withCode(description)),
  );
  const problemsFirst = findings.toSorted((a, b) => Number(isProblem(b)) - Number(isProblem(a)));
  const alike = groupBy(problemsFirst, ({ rule, result, message, violations, action }) =>
    JSON.stringify([result, message || rule.name, violations, action]),
  );
  const messages = appendPaged(element("div", "messages"), [...alike.values()], MESSAGES_SHOWN, messageBlock);
  return element("article", "policy", about, messages);
}

/** @param {Finding[]} findings Alike but for their objects. */
function messageBlock(findings) {
  const { rule, result, message, violations, action } = findings[0];
  const badge = element("span", `badge ${result}`, action ? `${result} · ${action}` : result);
  const text = element("p", "", badge, " ", ...withCode(message || rule.name));
  const fields = appendPaged(element("div", "violations"), violations, MESSAGES_SHOWN, (violation) =>
    element("code", "", violation),
  );
  const objects = appendPaged(element("div", "chips"), findings, OBJECTS_SHOWN, objectChip);
  return element("div", "message", text, fields, objects);
}

/** @param {Finding} finding */
function objectChip({ resource, rule, line }) {
  const place = line > 0 ? ` ${resource.file}:${line}` : "";
  const chip = element("span", "chip", `${resource.kind} `, element("b", "", resource.name), place);
  if (rule.name) chip.title = `Rule ${rule.name}`;
  return chip;
}

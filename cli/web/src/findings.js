// The list of findings: by top owner, then by policy, then by message.

import { appendPaged, counted, element, number, withCode } from "./dom.js";
import { bySeverity, groupBy, SEVERITIES } from "./scan.js";

/** @import { Finding, Resource } from "./scan.js" */
/** @typedef {{owner: Resource, findings: Finding[], severities: number[]}} Group Severities count problems only. */

const OWNERS_SHOWN = 40;
const POLICIES_SHOWN = 25;
const MESSAGES_SHOWN = 5;
const OBJECTS_SHOWN = 3;
/** With no more owners than this, the first starts open. */
const FEW_OWNERS = 5;
const UNREMARKABLE = ["pass", "skip"];

/**
 * Each top owner with its findings, the worst first.
 * @param {Finding[]} shown
 * @returns {Group[]}
 */
export function ownerGroups(shown) {
  const owners = [...groupBy(shown, (finding) => finding.owner)];
  const groups = owners.map(([owner, findings]) => {
    const problems = findings.filter((finding) => !UNREMARKABLE.includes(finding.result));
    return { owner, findings, severities: bySeverity(problems) };
  });
  return groups.sort((a, b) => b.severities.reduce((order, count, rank) => order || count - a.severities[rank], 0));
}

/** @param {Group[]} groups */
export function ownerList(groups) {
  return appendPaged(element("div", "card list"), groups, OWNERS_SHOWN, (group) =>
    ownerRow(group, group === groups[0] && groups.length <= FEW_OWNERS),
  );
}

/**
 * @param {Group} group
 * @param {boolean} open
 */
function ownerRow({ owner, findings, severities }, open) {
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
    policies.sort(([a], [b]) => SEVERITIES.indexOf(a.rule.severity) - SEVERITIES.indexOf(b.rule.severity));
    appendPaged(row, policies, POLICIES_SHOWN, policyBlock);
  };
  row.addEventListener("toggle", fill);
  row.open = open;
  if (open) fill();
  return row;
}

/** @param {Finding[]} findings Of one policy. */
function policyBlock(findings) {
  const { policy, title, description, category, severity } = findings[0].rule;
  const about = element(
    "div",
    "about",
    element("h3", "", title || policy, " ", element("span", `badge ${severity}`, severity)),
    element("p", "source", [title && policy, category].filter(Boolean).join(" · ")),
    element("p", "description", ...withCode(description)),
  );
  const alike = groupBy(findings, ({ rule, result, message, violations, action }) =>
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

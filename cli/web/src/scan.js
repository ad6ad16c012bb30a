// The data that `html.rs` embeds, and the model that the page makes of it.

/**
 * @typedef {object} Summary The content of `#summary`.
 * @property {string} version
 * @property {number} timestamp In seconds.
 * @property {number} objects How many were judged. With `--by-owner`, `#objects` has only their top owners.
 * @property {boolean} hasBaseline
 * @property {boolean} checkedSomething True even if a baseline hides every result.
 * @property {[kind: string, objects: number][]} kinds
 * @property {{cause: string, remedy: string}[]} gaps
 * @property {string[]} notices
 * @property {string[]} unmatchedRules
 * @property {Rule[]} rules
 *
 * @typedef {Record<"name" | "policy" | "title" | "description" | "category" | "severity", string>} Rule
 *
 * @typedef {[
 *   names: [cluster: string, namespace: string, kind: string, name: string, uid: string, file: string],
 *   controller: [kind: string, name: string, uid: string] | null,
 *   passedRules: number[],
 *   others: [rule: number, result: string, message: string, line: number, violations: string[], action: string][],
 * ]} ObjectLine A line of `#objects`. A rule is an index into the summary's.
 */

/**
 * @typedef {object} Resource
 * @property {string} cluster
 * @property {string} namespace
 * @property {string} kind
 * @property {string} name
 * @property {string} file
 * @property {Resource} [controller]
 *
 * @typedef {object} Finding
 * @property {Resource} resource
 * @property {Resource} owner The top of the resource's chain of controllers, which may be itself.
 * @property {Rule} rule
 * @property {string} result
 * @property {string} message
 * @property {number} line 0 if there is none.
 * @property {string[]} violations
 * @property {string} action What a cluster would do about a failure or a warning. Otherwise empty.
 *
 * @typedef {{summary: Summary, resources: Resource[], findings: Finding[]}} Scan
 */

const RESULTS = ["fail", "error", "warn", "pass", "skip"];
/** The results that ask for attention. */
const PROBLEMS = ["fail", "error", "warn"];
/** From the most severe. */
const SEVERITIES = ["critical", "high", "medium", "low", "info", "unrated"];

const NO_NAMESPACE = "(cluster-scoped)";
/** Owner references can form a loop. */
const LONGEST_CHAIN = 16;

/**
 * @param {string} summaryJson
 * @param {string} objectLines
 * @returns {Scan}
 */
function readScan(summaryJson, objectLines) {
  /** @type {Summary} */
  const summary = JSON.parse(summaryJson);
  for (const rule of summary.rules) rule.severity ||= "unrated";
  const lines = objectLines.split("\n").filter((line) => line.trim());
  const objects = linkControllers(lines.map((line) => JSON.parse(line)));

  /** @type {Finding[]} */
  const findings = [];
  /** @type {string[]} */
  const none = [];
  for (const [resource, [, , passedRules, others]] of objects) {
    const owner = topOwner(resource);
    for (const [index, result, message, line, violations, action] of others) {
      findings.push({ resource, owner, rule: summary.rules[index], result, message, line, violations, action });
    }
    for (const index of passedRules) {
      const rule = summary.rules[index];
      findings.push({ resource, owner, rule, result: "pass", message: "", line: 0, violations: none, action: "" });
    }
  }
  return { summary, resources: objects.map(([resource]) => resource), findings };
}

/**
 * A controller that was not scanned is known by the references to it, and ends the chain.
 * @param {ObjectLine[]} lines
 * @returns {[Resource, ObjectLine][]}
 */
function linkControllers(lines) {
  /** @type {Map<string, Resource>} */
  const known = new Map();
  /** @type {(resource: Resource, uid: string) => string} */
  const key = ({ cluster, namespace, kind, name }, uid) => `${cluster}\n${uid || `${namespace}\n${kind}\n${name}`}`;
  /** @type {[Resource, ObjectLine][]} */
  const objects = lines.map((line) => {
    const [cluster, namespace, kind, name, uid, file] = line[0];
    const resource = { cluster, namespace: namespace || NO_NAMESPACE, kind: kind || "JSON", name, file };
    known.set(key(resource, uid), resource);
    return [resource, line];
  });
  for (const [resource, [, reference]] of objects) {
    if (!reference) continue;
    const [kind, name, uid] = reference;
    const standIn = { cluster: resource.cluster, namespace: resource.namespace, kind, name, file: "" };
    resource.controller = known.get(key(standIn, uid)) ?? standIn;
    known.set(key(standIn, uid), resource.controller);
  }
  return objects;
}

/** @param {Resource} resource */
function topOwner(resource) {
  let top = resource;
  for (let links = 0; top.controller; links++) {
    if (links === LONGEST_CHAIN) return resource;
    top = top.controller;
  }
  return top;
}

/** @param {Finding} finding */
function isProblem(finding) {
  return PROBLEMS.includes(finding.result);
}

/**
 * Counts the findings of each of `RESULTS`.
 * @param {Finding[]} findings
 */
function byResult(findings) {
  const counts = Object.fromEntries(RESULTS.map((result) => [result, 0]));
  for (const finding of findings) counts[finding.result]++;
  return counts;
}

/**
 * @template Key
 * @param {Finding[]} findings
 * @param {(finding: Finding) => Key} keyOf
 */
function groupBy(findings, keyOf) {
  /** @type {Map<Key, Finding[]>} */
  const groups = new Map();
  for (const finding of findings) {
    const key = keyOf(finding);
    const group = groups.get(key);
    if (group) group.push(finding);
    else groups.set(key, [finding]);
  }
  return groups;
}

/**
 * How many findings there are of each of `SEVERITIES`.
 * @param {Finding[]} findings
 */
function bySeverity(findings) {
  const counts = SEVERITIES.map(() => 0);
  for (const finding of findings) counts[SEVERITIES.indexOf(finding.rule.severity)]++;
  return counts;
}

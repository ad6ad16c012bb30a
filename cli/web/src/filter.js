// Which findings to show.

/**
 * @typedef {"cluster" | "namespace" | "policy" | "severity"} Facet
 * @typedef {Record<Facet | "search", string> & {results: string[]}} Filter An empty string allows all.
 */

/** @type {Record<Facet, (finding: Finding) => string>} */
const FACET_VALUE = {
  cluster: (finding) => finding.resource.cluster,
  namespace: (finding) => finding.resource.namespace,
  policy: (finding) => finding.rule.policy,
  severity: (finding) => finding.rule.severity,
};
const FACETS = /** @type {Facet[]} */ (Object.keys(FACET_VALUE));

/**
 * The findings that pass the filter, whatever their result.
 * @param {Finding[]} findings
 * @param {Filter} filter
 */
function narrow(findings, filter) {
  let left = findings;
  for (const facet of FACETS.filter((facet) => filter[facet])) {
    left = left.filter((finding) => FACET_VALUE[facet](finding) === filter[facet]);
  }
  for (const word of searchWords(filter)) left = left.filter(mentions(word));
  return left;
}

/** @param {Filter} filter */
function searchWords(filter) {
  return filter.search.split(/\s+/).filter(Boolean);
}

/**
 * Makes a test of whether a word of the search is a resource's whole name, alone or at the end of a path.
 * @param {Filter} filter
 * @returns {(resource: Resource) => boolean}
 */
function namedBySearch(filter) {
  const names = searchWords(filter).map((word) => word.toLowerCase().split("/").at(-1));
  return (resource) => names.length > 0 && names.includes(resource.name.toLowerCase());
}

/**
 * @param {string} word
 * @returns {(finding: Finding) => boolean}
 */
function mentions(word) {
  const pattern = new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  /** @type {(resource: Finding["resource"]) => boolean} */
  const inResource = remembered(({ cluster, namespace, kind, name, file }) =>
    pattern.test(`${cluster}/${namespace}/${kind}/${name} ${file}`),
  );
  /** @type {(rule: Finding["rule"]) => boolean} */
  const inRule = remembered(({ policy, name, title, category }) =>
    pattern.test(`${policy}/${name} ${title} ${category}`),
  );
  return ({ rule, resource, owner, message, violations }) =>
    inRule(rule) ||
    inResource(resource) ||
    inResource(owner) ||
    pattern.test(message) ||
    violations.some((violation) => pattern.test(violation));
}

/**
 * @template Subject
 * @param {(subject: Subject) => boolean} test
 * @returns {(subject: Subject) => boolean}
 */
function remembered(test) {
  /** @type {Map<Subject, boolean>} */
  const answers = new Map();
  return (subject) => {
    let answer = answers.get(subject);
    if (answer === undefined) {
      answer = test(subject);
      answers.set(subject, answer);
    }
    return answer;
  };
}

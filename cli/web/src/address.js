// The view as the address's fragment holds it, so that it can be linked to, reloaded and gone back to.

/** @typedef {{filter: Filter, open: string[]}} View `open` has the `ownerId` of each owner that is unfolded. */

/**
 * @param {string} fragment
 * @returns {View}
 */
function parseView(fragment) {
  const given = new URLSearchParams(fragment.replace(/^#/, ""));
  /** @param {string} name */
  const text = (name) => given.get(name) ?? "";
  const filter = {
    cluster: text("cluster"),
    namespace: text("namespace"),
    policy: text("policy"),
    severity: text("severity"),
    search: text("search"),
    results: parseResults(given.get("results")),
  };
  return { filter, open: given.getAll("open") };
}

/**
 * Reads a list such as `fail,pass`. One that names no known result gives the usual ones, unless it is empty.
 * @param {string | null} list
 */
function parseResults(list) {
  const known = RESULTS.filter((result) => list?.split(",").includes(result));
  return known.length > 0 || list === "" ? known : PROBLEMS;
}

/**
 * Returns the fragment without its `#`. It is empty for the view that the page opens with.
 * @param {View} view
 */
function formatView({ filter: { results, ...texts }, open }) {
  const given = new URLSearchParams(Object.entries(texts).filter(([, value]) => value));
  if (results.join() !== PROBLEMS.join()) given.set("results", results.join());
  for (const id of open) given.append("open", id);
  return given.toString();
}

/** @param {Resource} owner */
function ownerId({ cluster, namespace, kind, name }) {
  return [cluster, namespace, kind, name].filter(Boolean).join("/");
}

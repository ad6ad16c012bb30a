// The totals and the charts. Each part of them is a button that sets a filter.

/** @typedef {(change: Partial<Filter>) => void} Choose */

const BARS = 6;

/**
 * @param {Finding[]} findings Of every result, shown or not.
 * @param {Filter} filter
 * @param {Choose} choose
 */
function resultTiles(findings, filter, choose) {
  const counts = byResult(findings);
  return RESULTS.map((result) => {
    const count = counts[result];
    const results = RESULTS.filter((other) => filter.results.includes(other) !== (other === result));
    const tile = toggle(`result ${result}`, filter.results.includes(result), () => choose({ results }));
    tile.className = `tile ${result}`;
    tile.append(
      element("span", "label", result),
      element("b", "", number(count)),
      element("span", "share", percentage(count, findings.length)),
      element("span", "track", segment(result, count / (findings.length || 1))),
    );
    return tile;
  });
}

/**
 * @param {Finding[]} findings Without passes and skips, which have no severity.
 * @param {Filter} filter
 * @param {Choose} choose
 */
function severityRing(findings, filter, choose) {
  const counts = bySeverity(findings);
  const ring = element("div", "ring", element("b", "", number(findings.length)), "to fix");
  let turned = 0;
  const stops = counts.map((count, rank) => {
    turned += count / (findings.length || 1);
    return `var(--${SEVERITIES[rank]}) 0 ${turned}turn`;
  });
  ring.style.setProperty("--slices", `conic-gradient(${stops.join()}, var(--track) 0)`);
  const legend = SEVERITIES.map((severity, rank) => {
    const row = facetToggle("severity", severity, filter, choose);
    row.className = `key ${severity}`;
    row.disabled = counts[rank] === 0 && filter.severity !== severity;
    row.append(element("span", "", severity), element("b", "", number(counts[rank])));
    return row;
  });
  return element("div", "severities", ring, element("div", "legend", ...legend));
}

/**
 * The values with the most findings, each as a bar that is divided by severity.
 * @param {Facet} facet
 * @param {Finding[]} findings
 * @param {Filter} filter
 * @param {Choose} choose
 */
function topBars(facet, findings, filter, choose) {
  const groups = [...groupBy(findings, FACET_VALUE[facet])].sort(([, a], [, b]) => b.length - a.length);
  if (groups.length === 0) return [element("p", "quiet", "Nothing to show.")];
  const longest = groups[0][1].length;
  return groups.slice(0, BARS).map(([value, members]) => {
    const bar = facetToggle(facet, value, filter, choose);
    const segments = bySeverity(members).map((count, rank) => segment(SEVERITIES[rank], count / longest));
    bar.className = "bar";
    bar.title = value;
    bar.append(
      element("span", "name", value),
      element("span", "track", ...segments),
      element("b", "", number(members.length)),
    );
    return bar;
  });
}

/**
 * @param {Facet} facet
 * @param {string} value
 * @param {Filter} filter
 * @param {Choose} choose
 */
function facetToggle(facet, value, filter, choose) {
  const chosen = filter[facet] === value;
  return toggle(`${facet} ${value}`, chosen, () => choose({ [facet]: chosen ? "" : value }));
}

/**
 * @param {string} id By which the focus finds it again after the charts are redrawn.
 * @param {boolean} pressed
 * @param {() => void} press
 */
function toggle(id, pressed, press) {
  const button = element("button", "");
  button.id = `toggle-${encodeURIComponent(id)}`;
  button.setAttribute("aria-pressed", String(pressed));
  button.addEventListener("click", press);
  return button;
}

/**
 * @param {string} tone
 * @param {number} fraction
 */
function segment(tone, fraction) {
  const node = element("span", tone);
  node.style.width = `${fraction * 100}%`;
  return node;
}

/**
 * Never rounds to none or to all.
 * @param {number} part
 * @param {number} whole
 */
function percentage(part, whole) {
  if (part === 0) return "";
  const percent = (100 * part) / whole;
  if (percent < 1) return "<1%";
  return percent > 99 && part < whole ? ">99%" : `${Math.round(percent)}%`;
}

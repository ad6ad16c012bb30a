// How the scan came out, what it checked and what it did not. No filter changes this part of the page.

const ENTRIES_SHOWN = 5;

/** @param {Scan} scan */
function coveragePanel(scan) {
  const { gaps, notices, unmatchedRules, kinds } = scan.summary;
  const { state, mark, title, text } = coverageState(scan);
  const objects = kinds
    .toSorted(([, a], [, b]) => b - a)
    .map(([kind, count]) => element("span", "chip", `${kind} `, element("b", "", number(count))));
  const headline = element("div", "headline", element("h2", "", title), element("p", "", text));
  const body = element("div", "", headline);
  appendPaged(body, gaps, ENTRIES_SHOWN, ({ cause, remedy }) =>
    element("p", "entry", element("b", "", cause), ...withCode(remedy && `; ${remedy}`)),
  );
  appendPaged(body, notices, ENTRIES_SHOWN, (notice) => element("p", "entry", ...withCode(`Notice: ${notice}`)));
  body.append(element("div", "chips", ...objects));
  if (unmatchedRules.length > 0) {
    const heading = element("summary", "", `${counted(unmatchedRules.length, "rule")} matched nothing`);
    const rules = appendPaged(element("div", "chips"), unmatchedRules, 50, (rule) => element("span", "chip", rule));
    body.append(element("details", "", heading, rules));
  }
  const icon = element("span", "mark", mark);
  icon.setAttribute("aria-hidden", "true");
  return element("div", `coverage ${state}`, icon, body);
}

/** @param {Scan} scan */
function coverageState({ summary, findings }) {
  if (summary.gaps.length > 0) {
    const text = "Some of what was asked for was not checked, so results are missing below.";
    return { state: "fail", mark: "!", title: "The scan is incomplete", text };
  }
  if (!summary.checkedSomething) {
    const text = `No rule applies to any of the ${counted(summary.objects, "object")}.`;
    return { state: "warn", mark: "?", title: "Nothing matched", text };
  }
  const { fail, error, warn } = byResult(findings);
  const novelty = summary.hasBaseline ? "new " : "";
  const problems = [
    fail > 0 && counted(fail, `${novelty}failure`),
    error > 0 && counted(error, "error"),
    warn > 0 && counted(warn, `${novelty}warning`),
  ];
  const title = problems.filter(Boolean).join(", ");
  const text = "The scan is complete: everything asked for was checked.";
  if (fail + error > 0) return { state: "fail", mark: "×", title, text };
  if (warn > 0) return { state: "warn", mark: "!", title, text };
  return { state: "pass", mark: "✓", title: `No ${novelty}failures`, text };
}

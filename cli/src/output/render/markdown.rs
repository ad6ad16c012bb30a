//! A digest in GitHub's Markdown that fits in a comment on a pull request, however much failed.
//!
//! Each problem waits in the body as a line of JSON, and the first few of each policy are shown.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};

use kyverno_engine::PolicyInfo;
use serde::{Deserialize, Serialize};

use crate::base::phrases::first_and_rest;
use crate::base::printable;
use crate::model::finding::{Counts, Finding, Grade, Judged, policy_name};
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::markup::markdown_text;
use crate::output::position::Location;
use crate::output::{Listed, Renderer, Spool};

// What each part may take. Together they stay below the 65,536 characters that GitHub allows a comment.
const GAP_BYTES: usize = 10_000;
const NOTICE_BYTES: usize = 3_000;
const TABLE_BYTES: usize = 5_000;
const FINDING_BYTES: usize = 36_000;

const FINDINGS_PER_POLICY: usize = 20;
const VIOLATIONS_PER_FINDING: usize = 5;
const NAMESPACES: usize = 10;
/// Longer text is cut.
const TEXT_CHARS: usize = 500;

pub struct Markdown;

/// A failure, a warning or an error, as it waits in the body.
#[derive(Serialize, Deserialize)]
struct Item {
    /// The index of its rule.
    rule: usize,
    namespace: String,
    /// Its entry in the list of its policy.
    markdown: String,
}

/// A policy that has problems.
struct Section<'a> {
    policy: &'a PolicyInfo,
    counts: Counts,
    items: Vec<String>,
}

impl Renderer for Markdown {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        for finding in Listed::Problems.of(judged) {
            let item = Item {
                rule: finding.rule.index,
                namespace: judged.cluster_prefix() + judged.resource.namespace,
                markdown: list_entry(judged, finding),
            };
            let _ = serde_json::to_writer(&mut *body, &item);
            body.push(b'\n');
        }
    }

    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut policies = BTreeMap::new();
        for rule in summary.rules {
            let new = || Section {
                policy: &rule.policy,
                counts: Counts::default(),
                items: Vec::new(),
            };
            policies.entry(key(&rule.policy)).or_insert_with(new).counts +=
                summary.tally.rules[rule.index].counts;
        }
        let mut namespaces = BTreeMap::new();
        for line in body.reader()?.lines() {
            let Item {
                rule,
                namespace,
                markdown,
            } = serde_json::from_str(&line?)?;
            *namespaces.entry(namespace).or_default() += 1;
            let section = policies.get_mut(&key(&summary.rules[rule].policy));
            if let Some(section) =
                section.filter(|section| section.items.len() < FINDINGS_PER_POLICY)
            {
                section.items.push(markdown);
            }
        }
        let mut sections: Vec<_> = policies
            .into_values()
            .filter(|section| !section.items.is_empty())
            .collect();
        sections.sort_by_key(|section| {
            Reverse((Severity::of(section.policy), problems(section.counts)))
        });

        let parts = [
            overview(summary),
            policy_table(&sections),
            namespace_table(namespaces),
            findings(&sections),
        ];
        out.write_all(parts.concat().as_bytes())
    }
}

/// Returns the entry of one finding in a list, with its first violations below it.
fn list_entry(judged: &Judged<'_>, finding: &Finding<'_>) -> String {
    let mut entry = format!(
        "- {} {}",
        finding.grade.name(),
        code(&wording::object(judged))
    );
    if let Some(location) = Location::of_problem(judged, finding) {
        let place = format!("{}:{}", location.file, location.position.line);
        entry += &format!(" in {}", code(&place));
    }
    entry += &format!(": {}", text(&wording::message(finding)));
    entry.extend(
        finding
            .failure_action()
            .map(|action| format!(" ({action})")),
    );
    entry.push('\n');
    let violations = finding
        .violations
        .iter()
        .map(|violation| code(&wording::violation(violation)));
    for line in first_and_rest(violations, VIOLATIONS_PER_FINDING) {
        entry += &format!("  - {line}\n");
    }
    entry
}

/// Returns what identifies a policy.
fn key(policy: &PolicyInfo) -> [&str; 3] {
    [&policy.namespace, &policy.name, &policy.kind]
}

/// Counts the failures, warnings and errors.
fn problems(counts: Counts) -> u64 {
    Grade::ALL
        .into_iter()
        .filter(|grade| wording::is_problem(*grade))
        .map(|grade| counts.of(grade))
        .sum()
}

/// Returns the heading, the gaps, the totals and the notices.
fn overview(summary: &Summary<'_>) -> String {
    let [pass, fail, warn, error, skip] = Grade::ALL.map(|grade| summary.counts.of(grade));
    let verdict = if !summary.is_complete() {
        "incomplete"
    } else if fail + error > 0 {
        "failed"
    } else if !summary.checked_something() {
        "nothing matched"
    } else if warn > 0 {
        "passed with warnings"
    } else {
        "passed"
    };
    let mut out = format!("## Kyverno scan: {verdict}\n");
    if !summary.is_complete() {
        out += "\n> [!CAUTION]\n> **Some of what was asked for was not checked, so results are missing.**\n";
        out += &alert_items(
            summary.gaps.iter().map(ToString::to_string).collect(),
            GAP_BYTES,
        );
    }
    out += "\n| Objects | Pass | Fail | Warn | Error | Skip |\n|--:|--:|--:|--:|--:|--:|\n";
    out += &format!(
        "| {} | {pass} | {fail} | {warn} | {error} | {skip} |\n",
        summary.tally.objects
    );
    if !summary.notices.is_empty() {
        out += "\n> [!NOTE]\n";
        out += &alert_items(summary.notices.clone(), NOTICE_BYTES);
    }
    out
}

/// Returns the list inside a GitHub alert: the entries that fit in `bytes`, and a count of the
/// rest.
fn alert_items(entries: Vec<String>, bytes: usize) -> String {
    let (items, shown) = within(
        bytes,
        entries.iter().map(|entry| format!("> - {}\n", text(entry))),
    );
    items + &more(entries.len() - shown, "> - and ", " more\n")
}

fn policy_table(sections: &[Section<'_>]) -> String {
    if sections.is_empty() {
        return String::new();
    }
    let rows = sections.iter().map(|Section { policy, counts, .. }| {
        let [pass, fail, warn, error, _] = Grade::ALL.map(|grade| counts.of(grade));
        let name = code(&policy_name(policy));
        let severity = Severity::of(policy).name();
        format!("| {name} | {severity} | {fail} | {warn} | {error} | {pass} |\n")
    });
    let (rows, shown) = within(TABLE_BYTES, rows);
    let rest = more(sections.len() - shown, "| and ", " more | | | | | |\n");
    format!(
        "\n| Policy | Severity | Fail | Warn | Error | Pass |\n|---|---|--:|--:|--:|--:|\n{rows}{rest}"
    )
}

fn namespace_table(namespaces: BTreeMap<String, u64>) -> String {
    let mut worst: Vec<_> = namespaces.into_iter().collect();
    if worst.len() < 2 {
        return String::new();
    }
    worst.sort_by_key(|(_, count)| Reverse(*count));
    let rows = worst
        .iter()
        .take(NAMESPACES)
        .map(|(namespace, count)| match namespace.as_str() {
            "" => format!("| cluster-scoped | {count} |\n"),
            namespace => format!("| {} | {count} |\n", code(namespace)),
        });
    let (rows, shown) = within(TABLE_BYTES, rows);
    format!(
        "\n| Namespace | Findings |\n|---|--:|\n{rows}{}",
        more(worst.len() - shown, "| and ", " more | |\n")
    )
}

/// Returns the folded lists. Every policy shows the same number of findings: the most with which
/// all fit, and at least one.
fn findings(sections: &[Section<'_>]) -> String {
    let folds = |each| sections.iter().map(move |section| fold(section, each));
    let fits = |each: &usize| folds(*each).map(|fold| fold.len()).sum::<usize>() <= FINDING_BYTES;
    let each = (1..=FINDINGS_PER_POLICY).rev().find(fits).unwrap_or(1);
    let (mut out, shown) = within(FINDING_BYTES, folds(each));
    let listed: usize = sections
        .iter()
        .take(shown)
        .map(|section| section.items.len().min(each))
        .sum();
    let all: u64 = sections
        .iter()
        .map(|section| problems(section.counts))
        .sum();
    if (listed as u64) < all {
        out += &format!(
            "\nThis lists {listed} of {all} findings. `--report html` and `--report csv` list them all.\n"
        );
    }
    out
}

/// Returns the folded list of one policy, with its first `findings`.
fn fold(section: &Section<'_>, findings: usize) -> String {
    let Section {
        policy,
        counts,
        items,
    } = section;
    let name = code(&policy_name(policy));
    let total = problems(*counts);
    let mut out = format!("\n<details><summary>{name}: {total} finding(s)</summary>\n\n");
    let description = policy
        .description
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    if !description.is_empty() {
        out += &format!("{}\n\n", text(&description));
    }
    out.extend(items.iter().take(findings).map(String::as_str));
    out += &more(
        (total as usize).saturating_sub(items.len().min(findings)),
        "- and ",
        " more\n",
    );
    out + "\n</details>\n"
}

/// Joins as many of the first pieces as fit in `bytes`, and returns them with their number.
fn within(bytes: usize, pieces: impl Iterator<Item = String>) -> (String, usize) {
    let mut out = String::new();
    let mut taken = 0;
    for piece in pieces {
        if out.len() + piece.len() > bytes {
            break;
        }
        out += &piece;
        taken += 1;
    }
    (out, taken)
}

/// Returns `count` between two texts, or nothing if it is zero.
fn more(count: usize, before: &str, after: &str) -> String {
    if count == 0 {
        String::new()
    } else {
        format!("{before}{count}{after}")
    }
}

fn code(name: &str) -> String {
    format!("<code>{}</code>", text(name))
}

/// Escapes text for Markdown, and cuts it after [`TEXT_CHARS`] characters.
fn text(raw: &str) -> String {
    let line = printable::line(raw.trim());
    match line.char_indices().nth(TEXT_CHARS) {
        Some((end, _)) => markdown_text(&line[..end]) + "…",
        None => markdown_text(&line),
    }
}

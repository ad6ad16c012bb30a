//! Gathers the problems of a scan by top owner, so that each is counted once, and not again for every
//! ReplicaSet and Pod.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use kyverno_engine::RuleInfo;

use super::line::Line;
use super::managed::is_managed_by_kubernetes;
use crate::base::printable;
use crate::model::finding::{Grade, Judged, written_rule};
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::position::Location;
use crate::output::render::ranking::{Failures, Ranked, namespace_name};
use crate::output::{Listed, Renderer, Spool};

/// The workloads that have problems. As a renderer it prints nothing: the view and the overview read
/// it when the scan has ended.
pub struct Workloads {
    /// For the index of each rule, that of the rule as its author wrote it.
    written: Vec<usize>,
    /// Whether to keep a line for each finding. Without them, only the counts are kept by which the
    /// summary at the end ranks workloads.
    keeps_lines: bool,
    gathered: Mutex<BTreeMap<WorkloadKey, Workload>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WorkloadKey {
    name: String,
    group: String,
    /// The file and line of a manifest that has no owner. Two manifests may share a name.
    start: Option<(String, usize)>,
}

/// One top owner, and what is wrong with it and the objects below it.
#[derive(Default)]
pub struct Workload {
    /// Such as `shop/Deployment/web`, safe to print.
    pub name: String,
    pub namespace: String,
    pub is_managed: bool,
    /// How many of its objects have problems.
    pub objects: u64,
    /// One for each rule that has a problem.
    pub failures: Failures,
    /// For each of those rules, how many failures and warnings its objects have.
    pub failures_by_rule: BTreeMap<usize, u64>,
    lines: BTreeMap<LineKey, (Nearness, Line)>,
}

/// What makes the lines of a controller and of its Pods the same problem.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LineKey {
    rule: usize,
    grade: Grade,
    container: String,
    field: String,
    /// How many lines of the same object were equal in all else, as those of CEL validations are.
    repeat: usize,
}

/// Of the objects that share a line, the least is shown, so the output does not depend on thread order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Nearness {
    is_below_top: bool,
    name: String,
}

impl Renderer for Workloads {
    fn object(&self, judged: &Judged<'_>, _: &mut Vec<u8>) {
        if Listed::Problems.of(judged).next().is_none() {
            return;
        }
        let lines = if self.keeps_lines {
            self.lines_of(judged)
        } else {
            BTreeMap::new()
        };
        let key = WorkloadKey::of(judged);
        let mut gathered = self.gathered();
        let workload = gathered.entry(key).or_insert_with_key(|key| Workload {
            name: printable::line(&key.name).into_owned(),
            namespace: namespace_name(judged),
            ..Workload::default()
        });
        workload.objects += 1;
        workload.is_managed |= judged.top_owner.is_none() && is_managed_by_kubernetes(judged);
        for finding in Listed::Problems.of(judged) {
            let rule = self.written[finding.rule.index];
            if !workload.failures_by_rule.contains_key(&rule) {
                workload.failures.add(Severity::of(&finding.rule.policy), 1);
            }
            *workload.failures_by_rule.entry(rule).or_default() +=
                u64::from(finding.grade != Grade::Error);
        }
        let nearness = Nearness {
            is_below_top: judged.top_owner.is_some(),
            name: judged.resource.name.into(),
        };
        for (key, line) in lines {
            workload.keep_nearest(key, &nearness, line);
        }
    }

    fn finish(&self, _: &Summary<'_>, _: &mut Spool, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

impl Workloads {
    pub fn new(rules: &[RuleInfo], keeps_lines: bool) -> Self {
        Workloads {
            written: rules
                .iter()
                .map(|rule| written_rule(rules, rule).index)
                .collect(),
            keeps_lines,
            gathered: Mutex::default(),
        }
    }

    /// Calls `read` with the workloads, the worst first, and those that Kubernetes manages last.
    pub fn read_ranked<T>(&self, read: impl FnOnce(&[&Workload]) -> T) -> T {
        let gathered = self.gathered();
        let mut ranked: Vec<_> = gathered.values().collect();
        ranked.sort_by_key(|workload| (workload.is_managed, Reverse(workload.failures)));
        read(&ranked)
    }

    /// Returns the names and counts of the workloads, in the order of [`read_ranked`](Self::read_ranked).
    pub fn ranked(&self) -> Vec<Ranked> {
        let row = |workload: &&Workload| Ranked {
            name: workload.name.clone(),
            failures: workload.failures,
            managed: if workload.is_managed {
                workload.failures
            } else {
                Failures::default()
            },
        };
        self.read_ranked(|workloads| workloads.iter().map(row).collect())
    }

    pub fn count(&self) -> usize {
        self.gathered().len()
    }

    fn gathered(&self) -> MutexGuard<'_, BTreeMap<WorkloadKey, Workload>> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lines_of(&self, judged: &Judged<'_>) -> BTreeMap<LineKey, Line> {
        let mut lines = BTreeMap::new();
        let mut repeats = BTreeMap::<_, usize>::new();
        for finding in Listed::Problems.of(judged) {
            let rule = self.written[finding.rule.index];
            for line in Line::all_of(judged, finding) {
                let repeat = repeats
                    .entry((rule, line.container.clone(), line.field.clone()))
                    .or_default();
                let key = LineKey {
                    rule,
                    grade: line.grade,
                    container: line.container.clone(),
                    field: line.field.clone(),
                    repeat: *repeat,
                };
                *repeat += 1;
                lines.insert(key, line);
            }
        }
        lines
    }
}

impl WorkloadKey {
    fn of(judged: &Judged<'_>) -> Self {
        let top = judged.top();
        let mut as_top = *judged;
        as_top.resource.kind = top.kind;
        as_top.resource.name = top.name;
        // The objects of a dump from a cluster have UIDs, and are found by their owner references.
        let start =
            Location::of(judged, "").filter(|_| judged.top_owner.is_none() && top.uid.is_empty());
        WorkloadKey {
            name: wording::object(&as_top),
            group: top.group().into(),
            start: start.map(|start| (start.file.into(), start.position.line)),
        }
    }
}

impl Workload {
    fn keep_nearest(&mut self, key: LineKey, nearness: &Nearness, line: Line) {
        match self.lines.entry(key) {
            Entry::Occupied(kept) if kept.get().0 <= *nearness => {}
            entry => _ = entry.insert_entry((nearness.clone(), line)),
        }
    }

    pub fn line_count(&self) -> usize {
        self.lines.len()
    }

    /// Returns its lines, the most severe first.
    pub fn lines(&self) -> Vec<&Line> {
        let mut lines: Vec<_> = self.lines.values().map(|(_, line)| line).collect();
        lines.sort_by_key(|line| (Reverse(line.severity), &line.policy));
        lines
    }
}

//! What the scan found, set aside until it is over. Objects come kind by kind, and reports are made
//! namespace by namespace.
//!
//! Each object takes two lines of JSON: its [`Location`], then its [`Record`].

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::sync::Arc;

use kyverno_engine::RuleInfo;
use serde::{Deserialize, Serialize};

use super::results::{Entry, ObjectKey, Results, RuleKey};
use crate::model::batch::Origin;
use crate::model::finding::{Grade, Judged, policy_name};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

/// Where an object's results are published.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Location {
    cluster: String,
    /// `None` for a cluster-scoped object.
    namespace: Option<String>,
}

/// The results of one object.
#[derive(Serialize, Deserialize)]
struct Record {
    object: ObjectKey,
    listed: Vec<Entry>,
    /// The index of the rule of each pass that is only counted.
    passed: Vec<usize>,
}

/// Renders the results of a cluster's objects as the lines that [`Records`] reads.
pub struct RecordWriter {
    /// Whether passes are listed in the reports, and not only counted.
    pub list_passes: bool,
    /// The time of the results, in Unix time.
    pub seconds: i64,
}

impl Renderer for RecordWriter {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        if !matches!(judged.origin, Origin::Cluster) {
            return;
        }
        let resource = &judged.resource;
        let location = Location {
            cluster: judged.cluster.into(),
            namespace: (!resource.namespace.is_empty()).then(|| resource.namespace.into()),
        };
        let mut record = Record {
            object: ObjectKey::new(resource.api_version, resource.kind, resource.name),
            listed: Vec::new(),
            passed: Vec::new(),
        };
        for finding in judged.findings.iter().chain(judged.known) {
            if finding.grade == Grade::Pass && !self.list_passes {
                record.passed.push(finding.rule.index);
            } else {
                record
                    .listed
                    .push(Entry::new(resource, finding, self.seconds));
            }
        }
        let _ = serde_json::to_writer(&mut *body, &location);
        body.push(b'\n');
        let _ = serde_json::to_writer(&mut *body, &record);
        body.push(b'\n');
    }

    fn finish(&self, _: &Summary<'_>, body: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        body.copy_to(out)
    }
}

/// The results of a scan, from which those of one namespace can be read back.
pub struct Records {
    spool: Spool,
    /// The names of each rule, at its index.
    rules: Vec<Arc<RuleKey>>,
    /// Where in the spool the objects of each namespace are. There is about one range for each kind.
    ranges: BTreeMap<Location, Vec<Range<u64>>>,
}

impl Records {
    /// Reads through what a [`RecordWriter`] wrote, to learn where each namespace's objects are.
    pub fn index(mut spool: Spool, rules: &[RuleInfo]) -> io::Result<Self> {
        let ranges = find_ranges(&mut spool.reader()?)?;
        let rules = rules
            .iter()
            .map(|rule| RuleKey::new(&policy_name(&rule.policy), &rule.name))
            .collect();
        Ok(Records {
            spool,
            rules,
            ranges,
        })
    }

    /// Returns the namespaces in which objects of `cluster` were judged, and `None` if
    /// cluster-scoped ones were.
    pub fn namespaces(&self, cluster: &str) -> impl Iterator<Item = Option<String>> {
        self.ranges
            .keys()
            .filter(move |location| location.cluster == cluster)
            .map(|location| location.namespace.clone())
    }

    /// Reads back the results of one namespace, or for `None` of the cluster-scoped objects.
    pub fn results(&self, cluster: &str, namespace: Option<&str>) -> io::Result<Results> {
        let location = Location {
            cluster: cluster.into(),
            namespace: namespace.map(String::from),
        };
        let mut results = Results::default();
        for range in self.ranges.get(&location).into_iter().flatten() {
            let bytes = self.spool.read(range.clone())?;
            let lines = bytes.split(|byte| *byte == b'\n');
            for line in lines.skip(1).step_by(2) {
                self.add(serde_json::from_slice(line)?, &mut results);
            }
        }
        Ok(results)
    }

    fn add(&self, record: Record, results: &mut Results) {
        for entry in record.listed {
            results.list(record.object.clone(), entry);
        }
        let object = results.0.entry(record.object).or_default();
        for rule in record
            .passed
            .iter()
            .filter_map(|index| self.rules.get(*index))
        {
            object.entry(Arc::clone(rule)).or_default().unlisted_passes += 1;
        }
    }
}

/// Returns the byte ranges of each location's objects. Those of neighbours are joined.
fn find_ranges(reader: &mut dyn BufRead) -> io::Result<BTreeMap<Location, Vec<Range<u64>>>> {
    let mut ranges = BTreeMap::<Location, Vec<Range<u64>>>::new();
    let mut first_line = String::new();
    let mut start = 0;
    while reader.read_line(&mut first_line)? > 0 {
        let length = first_line.len() + reader.skip_until(b'\n')?;
        let end = start + length as u64;
        let known = ranges
            .entry(serde_json::from_str(&first_line)?)
            .or_default();
        match known.last_mut().filter(|last| last.end == start) {
            Some(last) => last.end = end,
            None => known.push(start..end),
        }
        start = end;
        first_line.clear();
    }
    Ok(ranges)
}

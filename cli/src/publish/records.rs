//! What the scan found, set aside until it is over. Objects come kind by kind, and reports are made
//! namespace by namespace.
//!
//! Each object takes two lines: its place, then its results.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::ops::Range;

use kyverno_engine::RuleInfo;
use serde::{Deserialize, Serialize};

use super::results::{Entry, ObjectKey, Results, RuleKey};
use crate::model::batch::Origin;
use crate::model::finding::{Grade, Judged, policy_name};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

#[derive(Serialize, Deserialize)]
struct Record {
    object: ObjectKey,
    listed: Vec<Entry>,
    /// Each the index of a rule.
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
        if matches!(judged.origin, Origin::Cluster) {
            write(judged, self.list_passes, self.seconds, body);
        }
    }

    fn finish(&self, _: &Summary<'_>, body: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        body.copy_to(out)
    }
}

fn write(judged: &Judged<'_>, list_passes: bool, seconds: i64, body: &mut Vec<u8>) {
    let resource = &judged.resource;
    let object = ObjectKey::new(resource.api_version, resource.kind, resource.name);
    let mut record = Record {
        object,
        listed: Vec::new(),
        passed: Vec::new(),
    };
    for finding in judged.findings.iter().chain(judged.known) {
        match finding.grade {
            Grade::Pass if !list_passes => record.passed.push(finding.rule.index),
            _ => record.listed.push(Entry::new(resource, finding, seconds)),
        }
    }
    let _ = serde_json::to_writer(&mut *body, &(judged.cluster, resource.namespace));
    body.push(b'\n');
    let _ = serde_json::to_writer(&mut *body, &record);
    body.push(b'\n');
}

pub struct Records<'a> {
    spool: &'a Spool,
    rules: Vec<RuleKey>,
    /// Where the objects of each cluster and namespace are: one stretch for each kind.
    stretches: BTreeMap<(String, String), Vec<Range<u64>>>,
}

impl<'a> Records<'a> {
    pub fn index(spool: &'a mut Spool, rules: &[RuleInfo]) -> io::Result<Self> {
        let mut stretches = BTreeMap::<_, Vec<Range<u64>>>::new();
        let (mut reader, mut place, mut start) = (spool.reader()?, String::new(), 0);
        while reader.read_line(&mut place)? > 0 {
            let end = start + (place.len() + reader.skip_until(b'\n')?) as u64;
            let known = stretches.entry(serde_json::from_str(&place)?).or_default();
            match known.last_mut().filter(|last| last.end == start) {
                Some(last) => last.end = end,
                None => known.push(start..end),
            }
            start = end;
            place.clear();
        }
        drop(reader);
        let key =
            |rule: &RuleInfo| RuleKey::new((policy_name(&rule.policy).into(), rule.name.clone()));
        Ok(Records {
            spool,
            rules: rules.iter().map(key).collect(),
            stretches,
        })
    }

    pub fn namespaces(&self, cluster: &str) -> impl Iterator<Item = String> {
        self.stretches
            .keys()
            .filter(move |place| place.0 == cluster)
            .map(|place| place.1.clone())
    }

    pub fn results(&self, cluster: &str, namespace: &str) -> io::Result<Results> {
        let mut results = Results::default();
        for stretch in self
            .stretches
            .get(&(cluster.into(), namespace.into()))
            .into_iter()
            .flatten()
        {
            for line in self
                .spool
                .read(stretch.clone())?
                .split(|byte| *byte == b'\n')
                .skip(1)
                .step_by(2)
            {
                let Record {
                    object,
                    listed,
                    passed,
                } = serde_json::from_slice(line)?;
                listed
                    .into_iter()
                    .for_each(|entry| results.list(object.clone(), entry));
                let said = results.0.entry(object).or_default();
                for rule in passed.into_iter().filter_map(|index| self.rules.get(index)) {
                    said.entry(rule.clone()).or_default().unlisted_passes += 1;
                }
            }
        }
        Ok(results)
    }
}

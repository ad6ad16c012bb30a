//! `--by-owner`: results are gathered during the scan, and given to the renderers by top owner
//! after it.
//!
//! An owner gets one result for each rule, and the worst wins: a pass never stands in for a failure
//! below it. There may be millions of such results, so each takes only a few bytes, and what they
//! have in common is shared.

mod details;
mod group;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kyverno_engine::{Arena, Evaluation, ResourceType, RuleInfo, Value};
use rustc_hash::FxHashSet;

use crate::base::position::ObjectPlace;
use crate::model::batch::{Origin, SavedOrigin};
use crate::model::finding::{Finding, Judged, Resource};
use crate::secrets::Secrets;
use details::RecentDetails;
use group::{GradeSet, Group, Member, Shown};

/// Gathers the results of a scan by top owner. Every worker adds to the same one.
///
/// Here a rule goes by a number that it shares with the rules that autogen made of it.
pub struct Fold {
    /// For the index of each rule of the scan, its number.
    numbers: Vec<usize>,
    /// For each number, the index of the rule as its author wrote it.
    written: Vec<usize>,
    state: Mutex<State>,
}

struct State {
    groups: BTreeMap<OwnerKey, Group>,
    /// For each rule's number, the details that later results are likely to repeat.
    recent: Vec<RecentDetails>,
    /// Each distinct list of [`Member::grades`], so that objects with the same results share one.
    grade_lists: FxHashSet<Arc<[GradeSet]>>,
}

/// What identifies a top owner. Owners are listed in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct OwnerKey {
    cluster: String,
    namespace: String,
    kind: String,
    name: String,
    group: String,
    /// The folder that it was rendered from. Several overlays may make objects of one name.
    rendered: Option<String>,
    /// The file and place of an owner without a name, since only they tell it from the next.
    place: Option<(String, ObjectPlace)>,
}

/// The results of one owner that point into one manifest, or all its results in a cluster.
struct Entry<'a> {
    owner: &'a OwnerKey,
    group: &'a Group,
    manifest: Option<(&'a str, ObjectPlace)>,
}

impl Fold {
    /// `written` has, for the index of each rule, that of the rule as its author wrote it.
    pub fn new(written: Vec<usize>) -> Self {
        let mut distinct = written.clone();
        distinct.sort_unstable();
        distinct.dedup();
        let numbers = written
            .iter()
            .map(|index| distinct.partition_point(|other| other < index))
            .collect();
        let state = State {
            groups: BTreeMap::new(),
            recent: vec![RecentDetails::default(); distinct.len()],
            grade_lists: FxHashSet::default(),
        };
        Fold {
            numbers,
            written: distinct,
            state: Mutex::new(state),
        }
    }

    /// Adds an object's results to those of its top owner. `distance` is the number of owners above
    /// the object.
    pub fn add(&self, judged: &Judged<'_>, distance: usize) {
        if judged.findings.is_empty() && judged.known.is_empty() {
            return;
        }
        let grades = self.grades(judged);
        let owner = OwnerKey::of(judged);
        let mut member = Member::of(judged, distance);
        let state = &mut *self.state();
        member.grades = state.grade_lists.get(&grades).unwrap_or(&grades).clone();
        state.grade_lists.insert(grades);
        let findings = judged
            .findings
            .iter()
            .map(|finding| (self.numbers[finding.rule.index], finding));
        let group = state.groups.entry(owner).or_default();
        group.add(member, findings, &mut state.recent);
    }

    /// Visits each top owner as if it had been judged: those of files in their order, the others by
    /// name. An owner comes once for each manifest that its findings point into.
    pub fn replay<E>(
        &self,
        rules: &[RuleInfo],
        mut visit: impl FnMut(&Judged<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let state = self.state();
        let secrets = Secrets::default();
        let mut arena = Arena::new();
        for entry in entries(&state.groups) {
            arena.reset();
            let Entry { owner, group, .. } = entry;
            let mut results: Vec<&Shown> = group
                .visible()
                .filter(|shown| group.member(shown).manifest() == entry.manifest)
                .collect();
            results.sort_by_key(|shown| rules[self.written[shown.rule()]].stage);
            let Some(first) = results.first().map(|shown| group.member(shown)) else {
                continue;
            };
            let mut findings = Vec::new();
            for shown in results {
                let rule = &rules[self.written[shown.rule()]];
                let objects = group.folded_objects(&arena, shown, &owner.kind);
                findings.push(shown.details.finding(&arena, rule, objects));
            }
            let resource_type = ResourceType::guess(&first.top_api_version, &owner.kind);
            visit(&owner.judged(&arena, first, &findings, &resource_type, &secrets))?;
        }
        Ok(())
    }

    /// The grades that an object got, for each rule's number.
    fn grades(&self, judged: &Judged<'_>) -> Arc<[GradeSet]> {
        let mut grades = vec![GradeSet::default(); self.written.len()];
        for finding in judged.findings {
            grades[self.numbers[finding.rule.index]].add(finding.grade);
        }
        for finding in judged.known {
            grades[self.numbers[finding.rule.index]].add_known_failure();
        }
        grades.into()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lists what there is to replay, in order.
fn entries(groups: &BTreeMap<OwnerKey, Group>) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for (owner, group) in groups {
        entries.extend(group.manifests().into_iter().map(|manifest| Entry {
            owner,
            group,
            manifest,
        }));
    }
    entries.sort_by_key(|entry| entry.manifest);
    entries
}

impl OwnerKey {
    fn of(judged: &Judged<'_>) -> Self {
        let top = judged.top();
        let place = match judged.origin {
            Origin::File { path, place, .. } if top.name.is_empty() => Some((path.into(), place)),
            _ => None,
        };
        OwnerKey {
            cluster: judged.cluster.into(),
            namespace: judged.resource.namespace.into(),
            kind: top.kind.into(),
            name: top.name.into(),
            group: top.group().into(),
            rendered: judged.origin.rendered_folder().map(str::to_owned),
            place,
        }
    }

    /// Presents the owner as a judged object, with the manifest of `member`.
    fn judged<'a>(
        &'a self,
        arena: &'a Arena,
        member: &'a Member,
        findings: &'a [Finding<'a>],
        resource_type: &'a ResourceType,
        secrets: &'a Secrets,
    ) -> Judged<'a> {
        let origin = member.origin.as_ref().map(SavedOrigin::origin);
        let json = member.object.as_deref();
        let object = json.and_then(|json| Value::from_json(arena, json).ok());
        Judged {
            resource: Resource {
                api_version: &member.top_api_version,
                kind: &self.kind,
                namespace: &self.namespace,
                name: &self.name,
                uid: &member.top_uid,
                resource_version: "",
                owner: None,
            },
            top_owner: None,
            resource_type,
            origin: origin.unwrap_or(Origin::Cluster),
            cluster: &self.cluster,
            object: object.unwrap_or_default(),
            findings,
            known: &[],
            unmasked: Evaluation::default(),
            secrets,
        }
    }
}

//! `--by-owner`: results are gathered during the scan, and given to the renderers by top owner after it.
//!
//! An owner gets one result for each rule, and the worst wins: a pass never stands in for a failure below it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kyverno_engine::{
    Action, Arena, Document, Evaluation, ResourceType, RuleInfo, Value, Violation,
};
use rustc_hash::FxHashMap;

use crate::model::batch::Origin;
use crate::model::finding::{Finding, FoldedObjects, Grade, Judged, Resource};
use crate::model::wording::is_problem;
use crate::secrets::Secrets;

pub struct Fold {
    /// For the index of each rule, that of the rule as its author wrote it.
    written: Vec<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    groups: BTreeMap<Key, Group>,
    /// By path, so that each file is kept once.
    texts: FxHashMap<String, Arc<str>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    cluster: String,
    namespace: String,
    kind: String,
    name: String,
    group: String,
    /// Only this tells objects without a name apart.
    place: Option<DocumentId>,
}

/// The path of a file, the start of a document in it, and the item of a List.
type DocumentId = (String, usize, Option<usize>);

/// What the objects under one top owner came to.
#[derive(Default)]
struct Group {
    /// By the index of the written rule.
    results: BTreeMap<(usize, Grade), Merged>,
    /// The rules with a failure that the baseline knows.
    known: Vec<usize>,
}

/// The results of one grade for one rule.
struct Merged {
    /// One for each object.
    members: Vec<Arc<Member>>,
    /// The member that is nearest to the top. The details are its own.
    shown: Arc<Member>,
    details: Details,
}

/// An object that has results.
struct Member {
    /// 0 for the top owner itself.
    distance: usize,
    kind: String,
    name: String,
    place: Option<DocumentId>,
    /// The top owner's `apiVersion` and uid.
    top: [String; 2],
    /// For a manifest that has a problem, the file and the object, from which a report finds the line.
    source: Option<(Arc<str>, Document)>,
}

/// The parts of a [`Finding`] that its rule and grade do not give.
struct Details {
    audit_warning: bool,
    action: Action,
    message: Box<str>,
    path: Box<str>,
    properties: Box<[[String; 2]]>,
    /// The path, container and expectation of each, and what was found.
    violations: Box<[([String; 3], Option<Document>)]>,
}

impl Fold {
    pub fn new(written: Vec<usize>) -> Self {
        Fold {
            written,
            state: Mutex::default(),
        }
    }

    /// `distance` is the number of owners above the object.
    pub fn add(&self, judged: &Judged<'_>, distance: usize) {
        if judged.findings.is_empty() && judged.known.is_empty() {
            return;
        }
        let mut state = self.state();
        let member = Arc::new(Member::of(judged, distance, &mut state.texts));
        let group = state.groups.entry(Key::of(judged)).or_default();
        group.known.extend(
            judged
                .known
                .iter()
                .map(|finding| self.written[finding.rule.index]),
        );
        for finding in judged.findings {
            let first = || Merged {
                members: Vec::new(),
                shown: Arc::clone(&member),
                details: Details::of(finding),
            };
            let merged = group
                .results
                .entry((self.written[finding.rule.index], finding.grade))
                .or_insert_with(first);
            if member.rank() < merged.shown.rank() {
                (merged.shown, merged.details) = (Arc::clone(&member), Details::of(finding));
            }
            if !merged
                .members
                .last()
                .is_some_and(|last| Arc::ptr_eq(last, &member))
            {
                merged.members.push(Arc::clone(&member));
            }
        }
    }

    /// Visits each top owner as if it had been judged: those of files in their order, the others by name.
    /// An owner comes once for each manifest that its findings point into.
    pub fn replay<E>(
        &self,
        rules: &[RuleInfo],
        mut visit: impl FnMut(&Judged<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (state, mut turns) = (self.state(), Vec::new());
        for (key, group) in &state.groups {
            let mut results: Vec<_> = group
                .results
                .iter()
                .filter(|(slot, _)| group.shows(**slot))
                .collect();
            results.sort_by_key(|((rule, _), merged)| (&merged.shown.place, rules[*rule].stage));
            let by_place = results.chunk_by(|(_, a), (_, b)| a.shown.place == b.shown.place);
            turns.extend(by_place.map(|results| (key, group, results.to_vec())));
        }
        turns.sort_by_key(|(_, _, results)| &results[0].1.shown.place);
        let (mut arena, secrets) = (Arena::new(), Secrets::default());
        turns.into_iter().try_for_each(|(key, group, results)| {
            arena.reset();
            let findings = results.iter().map(|((rule, grade), merged)| {
                let behind = merged.behind(&arena, &key.kind, group.top_passes(*rule, *grade));
                merged
                    .details
                    .finding(&arena, &rules[*rule], *grade, behind)
            });
            let (findings, shown) = (findings.collect::<Vec<_>>(), &results[0].1.shown);
            let resource_type = ResourceType::guess(&shown.top[0], &key.kind);
            visit(&key.judged(shown, &findings, &resource_type, &secrets))
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Key {
    fn of(judged: &Judged<'_>) -> Self {
        let top = judged.top();
        let [cluster, namespace, kind, name, group] = [
            judged.cluster,
            judged.resource.namespace,
            top.kind,
            top.name,
            top.group(),
        ]
        .map(str::to_owned);
        Key {
            cluster,
            namespace,
            kind,
            name,
            group,
            place: place(judged.origin).filter(|_| top.name.is_empty()),
        }
    }

    fn judged<'a>(
        &'a self,
        shown: &'a Member,
        findings: &'a [Finding<'a>],
        resource_type: &'a ResourceType,
        secrets: &'a Secrets,
    ) -> Judged<'a> {
        let (
            Key {
                cluster,
                namespace,
                kind,
                name,
                ..
            },
            [api_version, uid],
        ) = (self, &shown.top);
        let (text, object) = shown
            .source
            .as_ref()
            .map_or(("", Value::Null), |(text, object)| (text, object.value()));
        let origin = match &shown.place {
            Some((path, document, item)) => Origin::File {
                path,
                text,
                document: *document,
                item: *item,
            },
            None => Origin::Cluster,
        };
        Judged {
            resource: Resource {
                api_version,
                kind,
                namespace,
                name,
                uid,
                resource_version: "",
                owner: None,
            },
            top_owner: None,
            resource_type,
            origin,
            cluster,
            object,
            findings,
            known: &[],
            unmasked: Evaluation::default(),
            secrets,
        }
    }
}

fn place(origin: Origin<'_>) -> Option<DocumentId> {
    let Origin::File {
        path,
        document,
        item,
        ..
    } = origin
    else {
        return None;
    };
    Some((path.to_owned(), document, item))
}

impl Group {
    /// Problems always show. A pass shows where there is none, and a skip where there is nothing else.
    fn shows(&self, (rule, grade): (usize, Grade)) -> bool {
        let has = |other| self.results.contains_key(&(rule, other));
        let has_problem = self.known.contains(&rule)
            || Grade::ALL.into_iter().filter(|it| is_problem(*it)).any(has);
        is_problem(grade) || !has_problem && (grade == Grade::Pass || !has(Grade::Pass))
    }

    fn top_passes(&self, rule: usize, grade: Grade) -> bool {
        is_problem(grade)
            && self
                .results
                .get(&(rule, Grade::Pass))
                .is_some_and(|passes| passes.shown.distance == 0)
    }
}

impl Merged {
    /// Such as `5 objects: Deployment, ReplicaSet, 3 × Pod`. It is empty for an object that stands alone.
    fn behind<'a>(&self, arena: &'a Arena, top_kind: &str, top_passes: bool) -> FoldedObjects<'a> {
        let (
            objects,
            Member {
                distance,
                kind,
                name,
                ..
            },
        ) = (self.members.len(), &*self.shown);
        let mut kinds = BTreeMap::<_, usize>::new();
        self.members
            .iter()
            .for_each(|member| *kinds.entry((member.distance, &member.kind)).or_default() += 1);
        let kinds = kinds.into_iter().map(|((_, kind), count)| match count {
            1 => kind.clone(),
            _ => format!("{count} × {kind}"),
        });
        let kinds = kinds.collect::<Vec<_>>().join(", ");
        let mut text = match (objects, distance) {
            (1, 0) => String::new(),
            (1, _) => format!("1 object: {kind} {name}"),
            (_, 0) => format!("{objects} objects: {kinds}"),
            _ => format!("{objects} objects: {kinds}; shown for {kind} {name}"),
        };
        if top_passes && *distance > 0 {
            text += &format!("; the {top_kind} itself passes");
        }
        FoldedObjects {
            objects,
            text: arena.str(&text),
        }
    }
}

impl Member {
    fn of(judged: &Judged<'_>, distance: usize, texts: &mut FxHashMap<String, Arc<str>>) -> Self {
        let (top, Resource { kind, name, .. }) = (judged.top(), judged.resource);
        let source = match judged.origin {
            Origin::File { path, text, .. }
                if judged
                    .findings
                    .iter()
                    .any(|finding| is_problem(finding.grade)) =>
            {
                let text = texts.entry(path.into()).or_insert_with(|| text.into());
                Some((Arc::clone(text), Document::new(judged.object)))
            }
            _ => None,
        };
        let top = [top.api_version, top.uid].map(str::to_owned);
        Member {
            distance,
            kind: kind.into(),
            name: name.into(),
            place: place(judged.origin),
            top,
            source,
        }
    }

    /// The least is shown, whichever worker came first.
    fn rank(&self) -> impl Ord {
        (self.distance, &self.kind, &self.name, &self.place)
    }
}

impl Details {
    fn of(finding: &Finding<'_>) -> Self {
        let keep = |it: &Violation<'_>| {
            (
                [it.path, it.container, it.expected].map(str::to_owned),
                it.found.map(Document::new),
            )
        };
        Details {
            audit_warning: finding.audit_warning,
            action: finding.action,
            message: finding.message.into(),
            path: finding.path.into(),
            properties: finding
                .properties
                .iter()
                .map(|(name, value)| [*name, *value].map(str::to_owned))
                .collect(),
            violations: finding.violations.iter().map(keep).collect(),
        }
    }

    fn finding<'a>(
        &'a self,
        arena: &'a Arena,
        rule: &'a RuleInfo,
        grade: Grade,
        behind: FoldedObjects<'a>,
    ) -> Finding<'a> {
        let violations = self
            .violations
            .iter()
            .map(|([path, container, expected], found)| {
                let mut violation = Violation::default();
                (violation.path, violation.container, violation.expected) =
                    (path, container, expected);
                violation.found = found.as_ref().map(Document::value);
                violation
            });
        let added = [
            ("objects", arena.str(&behind.objects.to_string())),
            ("foldedFrom", behind.text),
        ];
        let own = self
            .properties
            .iter()
            .map(|[name, value]| (name.as_str(), value.as_str()));
        Finding {
            rule,
            grade,
            audit_warning: self.audit_warning,
            action: self.action,
            message: &self.message,
            path: &self.path,
            properties: added
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .chain(own)
                .collect(),
            effects: Vec::new().into(),
            violations: violations.collect(),
            folded: Some(behind),
        }
    }
}

//! The results of the objects under one top owner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kyverno_engine::Arena;

use super::details::{Details, RecentDetails};
use crate::base::position::ObjectPlace;
use crate::model::batch::SavedOrigin;
use crate::model::finding::{Finding, FoldedObjects, Grade, Judged};
use crate::model::wording::is_problem;

/// By how many results a full list grows. Doubling would leave much of the memory unused.
const GROWTH: usize = 16;

/// What the objects under one top owner came to.
#[derive(Default)]
pub struct Group {
    members: Vec<Member>,
    /// One for each rule and grade that a member has, in that order.
    results: Vec<Shown>,
}

/// The result that stands for all those of one rule and grade: that of the member nearest to the top.
pub struct Shown {
    rule: u32,
    /// An index into [`Group::members`].
    member: u32,
    pub details: Arc<Details>,
}

/// An object that has results.
pub struct Member {
    /// How many owners are above it: 0 for the top owner itself.
    distance: usize,
    kind: String,
    name: String,
    pub top_api_version: String,
    pub top_uid: String,
    /// For each rule's number, the grades that it gave this object.
    pub grades: Arc<[GradeSet]>,
    pub origin: Option<SavedOrigin>,
    /// The object of a manifest, where a report needs it to find the file or the line. It is kept as
    /// JSON, which is several times smaller than a value, until none of its results is shown.
    pub object: Option<Box<str>>,
    /// How many of the group's results are this member's.
    shown_results: usize,
}

/// The grades that one rule gave one object, a bit each. There is one more bit for a failure that
/// the baseline knows.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct GradeSet(u8);

impl GradeSet {
    const KNOWN_FAILURE: u8 = 1 << Grade::ALL.len();

    pub fn add(&mut self, grade: Grade) {
        self.0 |= 1 << grade as u8;
    }

    pub fn add_known_failure(&mut self) {
        self.0 |= GradeSet::KNOWN_FAILURE;
    }

    fn has(self, grade: Grade) -> bool {
        self.0 & (1 << grade as u8) != 0
    }

    fn has_problem(self) -> bool {
        let mut problems = Grade::ALL.into_iter().filter(|grade| is_problem(*grade));
        self.0 & GradeSet::KNOWN_FAILURE != 0 || problems.any(|grade| self.has(grade))
    }
}

impl Shown {
    /// The rule's number.
    pub fn rule(&self) -> usize {
        self.rule as usize
    }
}

impl Group {
    /// Adds an object with its findings, each after its rule's number.
    pub fn add<'a, 'object: 'a>(
        &mut self,
        member: Member,
        findings: impl Iterator<Item = (usize, &'a Finding<'object>)>,
        recent: &mut [RecentDetails],
    ) {
        let index = self.members.len();
        self.members.push(member);
        for (rule, finding) in findings {
            let position = self.search(rule, finding.grade);
            if let Ok(earlier) = position
                && self.member(&self.results[earlier]).rank() <= self.members[index].rank()
            {
                continue;
            }
            let shown = Shown {
                rule: rule as u32,
                member: index as u32,
                details: recent[rule].share(finding),
            };
            self.members[index].shown_results += 1;
            match position {
                Ok(earlier) => self.replace(earlier, shown),
                Err(free) => self.insert(free, shown),
            }
        }
        self.members[index].drop_object_unless_shown();
    }

    pub fn member(&self, shown: &Shown) -> &Member {
        &self.members[shown.member as usize]
    }

    /// The results to list. Problems always show. A pass shows where the rule has no problem, and a
    /// skip where it has nothing else.
    pub fn visible(&self) -> impl Iterator<Item = &Shown> {
        self.results.iter().filter(|shown| {
            let grade = shown.details.grade;
            let mut grades = self.members.iter().map(|it| it.grades[shown.rule()]);
            match grade {
                _ if is_problem(grade) => true,
                Grade::Pass => !grades.any(GradeSet::has_problem),
                _ => !grades.any(|other| other.has_problem() || other.has(Grade::Pass)),
            }
        })
    }

    /// The manifests of the members whose results are kept. `None` stands for a cluster.
    pub fn manifests(&self) -> BTreeSet<Option<(&str, ObjectPlace)>> {
        let shown = self.members.iter().filter(|it| it.shown_results > 0);
        shown.map(Member::manifest).collect()
    }

    /// Describes the objects that a result stands for, as in `5 objects: Deployment, ReplicaSet,
    /// 3 × Pod`. The text is empty for a top owner that stands alone.
    pub fn folded_objects<'a>(
        &self,
        arena: &'a Arena,
        shown: &Shown,
        top_kind: &str,
    ) -> FoldedObjects<'a> {
        let grade = shown.details.grade;
        let alike: Vec<&Member> = self.members_with(shown.rule(), grade).collect();
        let objects = alike.len();
        let Member {
            distance,
            kind,
            name,
            ..
        } = self.member(shown);
        let mut text = match (objects, distance) {
            (1, 0) => String::new(),
            (1, _) => format!("1 object: {kind} {name}"),
            (_, 0) => format!("{objects} objects: {}", count_kinds(&alike)),
            _ => format!(
                "{objects} objects: {}; shown for {kind} {name}",
                count_kinds(&alike)
            ),
        };
        let mut passing = self.members_with(shown.rule(), Grade::Pass);
        if is_problem(grade) && *distance > 0 && passing.any(|member| member.distance == 0) {
            text += &format!("; the {top_kind} itself passes");
        }
        FoldedObjects {
            objects,
            text: arena.str(&text),
        }
    }

    fn members_with(&self, rule: usize, grade: Grade) -> impl Iterator<Item = &Member> {
        let members = self.members.iter();
        members.filter(move |member| member.grades[rule].has(grade))
    }

    /// Where the result of a rule and grade stands, or else where it belongs.
    fn search(&self, rule: usize, grade: Grade) -> Result<usize, usize> {
        self.results
            .binary_search_by_key(&(rule, grade), |shown| (shown.rule(), shown.details.grade))
    }

    fn replace(&mut self, position: usize, shown: Shown) {
        let replaced = std::mem::replace(&mut self.results[position], shown);
        let member = &mut self.members[replaced.member as usize];
        member.shown_results -= 1;
        member.drop_object_unless_shown();
    }

    fn insert(&mut self, position: usize, shown: Shown) {
        if self.results.len() == self.results.capacity() {
            self.results.reserve_exact(GROWTH);
        }
        self.results.insert(position, shown);
    }
}

/// Lists the members' kinds from the top down, as in `Deployment, 3 × Pod`.
fn count_kinds(members: &[&Member]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for member in members {
        *counts.entry((member.distance, &member.kind)).or_default() += 1;
    }
    let kinds = counts.into_iter().map(|((_, kind), count)| match count {
        1 => kind.clone(),
        _ => format!("{count} × {kind}"),
    });
    kinds.collect::<Vec<_>>().join(", ")
}

impl Member {
    /// The object as a member, as yet without its grades.
    pub fn of(judged: &Judged<'_>, distance: usize) -> Self {
        let top = judged.top();
        let origin = SavedOrigin::of(judged.origin);
        let has_problem = judged.findings.iter().any(|it| is_problem(it.grade));
        let needs_object = origin
            .as_ref()
            .is_some_and(|it| has_problem || it.is_generated());
        Member {
            distance,
            kind: judged.resource.kind.into(),
            name: judged.resource.name.into(),
            top_api_version: top.api_version.into(),
            top_uid: top.uid.into(),
            grades: Arc::default(),
            object: needs_object.then(|| judged.object.to_string().into()),
            origin,
            shown_results: 0,
        }
    }

    /// The file that it came from, and its place there.
    pub fn manifest(&self) -> Option<(&str, ObjectPlace)> {
        self.origin.as_ref().map(SavedOrigin::sort_key)
    }

    /// Orders the members. The lowest rank is shown, so the output does not depend on thread order.
    fn rank(&self) -> impl Ord {
        (self.distance, &self.kind, &self.name, self.manifest())
    }

    fn drop_object_unless_shown(&mut self) {
        if self.shown_results == 0 {
            self.object = None;
        }
    }
}

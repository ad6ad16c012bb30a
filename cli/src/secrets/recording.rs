//! Learning which Secrets the policies have read for one object.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use kyverno_engine::{Document, Lookup, LookupError, Query, Value, Verdict};

use super::derived::{self, Words};
use super::{Secrets, Texts, is_secret};

/// Neighbouring objects look up the same things, and a list of Secrets is too long to study for each.
const STUDIES_KEPT: usize = 32;

thread_local! {
    static STUDIES: RefCell<VecDeque<Rc<AnswerSecrets>>> = RefCell::default();
}

/// A [`Lookup`] that remembers the answers which pass through it.
pub struct RecordingLookup<'a> {
    inner: &'a dyn Lookup,
    seen: Mutex<Vec<Arc<Document>>>,
}

impl<'a> RecordingLookup<'a> {
    pub fn new(inner: &'a dyn Lookup) -> Self {
        RecordingLookup {
            inner,
            seen: Mutex::default(),
        }
    }

    pub fn has_seen_secrets(&self) -> bool {
        let seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.iter()
            .any(|answer| !secrets_in(&answer.value()).is_empty())
    }

    /// All that the verdicts on `object` may give away: what was looked up, judged, changed or created.
    pub fn secrets(&self, object: Value<'_>, verdicts: &[Verdict<'_>]) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.learn(object);
        let judges_data = !secrets.is_empty();
        verdicts
            .iter()
            .flat_map(|verdict| verdict.effects)
            .for_each(|effect| secrets.learn_effect(*effect));
        if !judges_data && !self.has_seen_secrets() {
            return secrets;
        }
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.sort_unstable_by_key(Arc::as_ptr);
        seen.dedup_by_key(|answer| Arc::as_ptr(answer));
        let studies: Vec<_> = seen.iter().map(AnswerSecrets::of).collect();
        secrets.looked_up.extend(
            studies
                .iter()
                .map(|study| Arc::clone(&study.texts))
                .filter(|it| !it.is_empty()),
        );

        let own_words = OnceCell::new();
        let is_public = |word: &str| {
            own_words
                .get_or_init(|| Words::of(object, is_secret(object)))
                .contains(word)
                || studies.iter().any(|study| study.words.contains(word))
        };
        let suspects = verdicts
            .iter()
            .filter(|verdict| judges_data || derived::may_read_secrets(verdict.rule));
        let found: Vec<_> = suspects
            .flat_map(|verdict| derived::unexplained(verdict, &secrets, &is_public))
            .collect();
        found.iter().for_each(|text| secrets.own.learn_text(text));
        secrets
    }
}

impl Lookup for RecordingLookup<'_> {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        let answer = self.inner.fetch(query)?;
        if let Query::GlobalContext { name, projection } = *query
            && !projection.is_empty()
            // A projection no longer shows what it was taken from. The whole entry does, if there is one.
            && self.fetch(&Query::GlobalContext { name, projection: "" }).is_ok()
        {
            return Ok(answer);
        }
        self.seen
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(Arc::clone(&answer));
        Ok(answer)
    }
}

/// What is secret in the answer to a lookup, and what is not.
struct AnswerSecrets {
    answer: Weak<Document>,
    texts: Arc<Texts>,
    words: Words,
}

impl AnswerSecrets {
    fn of(answer: &Arc<Document>) -> Rc<Self> {
        STUDIES.with_borrow_mut(|studies| {
            let place = studies
                .iter()
                .position(|study| study.answer.as_ptr() == Arc::as_ptr(answer));
            let study = place
                .and_then(|place| studies.remove(place))
                .unwrap_or_else(|| Rc::new(AnswerSecrets::new(answer)));
            studies.push_front(Rc::clone(&study));
            studies.truncate(STUDIES_KEPT);
            study
        })
    }

    fn new(answer: &Arc<Document>) -> Self {
        let (value, mut texts) = (answer.value(), Texts::default());
        let secrets = secrets_in(&value);
        secrets
            .iter()
            .for_each(|secret| texts.learn_secret(*secret));
        AnswerSecrets {
            answer: Arc::downgrade(answer),
            texts: Arc::new(texts),
            words: Words::of(value, !secrets.is_empty()),
        }
    }
}

/// The Secrets in the answer to a lookup. A list holds one kind, so its first item tells.
fn secrets_in<'a>(answer: &'a Value<'a>) -> &'a [Value<'a>] {
    let items = answer.get("items").unwrap_or(*answer).items();
    match answer.str_at(&["kind"]) {
        "SecretList" => items,
        _ if is_secret(*answer) => std::slice::from_ref(answer),
        _ if items.first().is_some_and(|item| is_secret(*item)) => items,
        _ => &[],
    }
}

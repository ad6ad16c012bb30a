//! Fetching one list, page by page, with every object exactly once.
#![allow(dead_code)]

use std::sync::Arc;

use futures::FutureExt;
use futures::future::RemoteHandle;
use http::StatusCode;
use kyverno_engine::{Arena, Document, ResourceType, Value};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::Cluster;
use super::api::address::{self, Address, escape};
use super::api::body::Body;
use super::api::client::{Call, Client};
use super::api::failure::Failure;
use super::page::{self, Envelope, HEAD_BYTES, Page, with_type};
use crate::model::coverage::Gap;

/// A list that gives this many empty pages in a row is taken to be endless.
const EMPTY_PAGE_LIMIT: u32 = 100;

const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// What to list.
#[derive(Clone, Debug)]
pub struct List {
    pub resource_type: Arc<ResourceType>,
    /// Empty for all.
    pub namespace: String,
    pub label_selector: String,
    /// Only saves traffic. It is dropped for a server that refuses it.
    pub field_selector: String,
    /// Whether the server may leave out all but the metadata of each object.
    pub metadata_only: bool,
}

impl List {
    pub fn new(resource_type: &Arc<ResourceType>, namespace: &str) -> Self {
        let (label_selector, field_selector) = Default::default();
        List {
            resource_type: Arc::clone(resource_type),
            namespace: namespace.into(),
            label_selector,
            field_selector,
            metadata_only: false,
        }
    }

    /// Lists every object of a type in the whole cluster. The methods below narrow that.
    pub fn of(resource_type: &Arc<ResourceType>) -> Self {
        Self::new(resource_type, "")
    }

    /// Lists one namespace, or all of them for `None`.
    pub fn in_namespace(mut self, namespace: Option<&str>) -> Self {
        self.namespace = namespace.unwrap_or_default().into();
        self
    }

    /// Lists the objects that a label selector selects.
    pub fn with_labels(mut self, selector: &str) -> Self {
        self.label_selector = selector.into();
        self
    }

    /// Adds a field selector that only saves traffic. It is dropped for a server that refuses it,
    /// so the caller has to check the fields again.
    pub fn with_fields(mut self, selector: &str) -> Self {
        self.field_selector = selector.into();
        self
    }

    /// Lets the server leave out all but the metadata of each object.
    pub fn only_metadata(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    /// Returns the one namespace that is listed, or `None` for the whole cluster.
    pub fn namespace(&self) -> Option<&str> {
        Some(self.namespace.as_str()).filter(|name| !name.is_empty())
    }

    pub fn path(&self) -> String {
        address::collection(&self.resource_type, &self.namespace)
    }

    pub fn gap(&self, failure: &Failure) -> Gap {
        let gap = failure.gap("list", &Address::of(&self.path()));
        if failure.is_about_connection() || matches!(failure, Failure::Known(_)) {
            gap
        } else {
            gap.within(&self.resource_type.kind, &self.namespace)
        }
    }
}

pub(super) struct Pager {
    client: Client,
    list: List,
    /// `None` asks for the whole list at once.
    page_size: Option<u32>,
    /// `None` after the last page.
    pending: Option<Pending>,
    /// Kept to learn how far we had come, should the list have to start again.
    last_page: Option<Page>,
    skip_through: Option<String>,
    has_restarted: bool,
    is_resuming: bool,
}

/// A request on its way. Dropping it cancels it.
struct Pending {
    token: String,
    next_token: oneshot::Receiver<String>,
    answer: RemoteHandle<Result<(Envelope, Body), Failure>>,
}

impl Pager {
    pub fn start(client: Client, list: List, page_size: u32) -> Self {
        let mut pager = Pager {
            client,
            list,
            page_size: Some(page_size),
            pending: None,
            last_page: None,
            skip_through: None,
            has_restarted: false,
            is_resuming: false,
        };
        pager.pending = Some(pager.request(String::new()));
        pager
    }

    /// The next page that has objects. By then the one after it is on its way.
    pub async fn next(&mut self) -> Result<Option<Page>, Failure> {
        for _ in 0..EMPTY_PAGE_LIMIT {
            let Some(Pending {
                token,
                next_token,
                answer,
            }) = self.pending.take()
            else {
                return Ok(None);
            };
            let early = next_token
                .await
                .ok()
                .filter(|next| !next.is_empty())
                .map(|next| self.request(next));
            let (
                Envelope {
                    next_token,
                    is_empty,
                },
                body,
            ) = match answer.await {
                Ok(answer) => answer,
                Err(failure) => {
                    let token = self.recover(&token, failure)?;
                    self.pending = Some(self.request(token));
                    continue;
                }
            };
            if !next_token.is_empty() {
                if next_token == token && !is_empty {
                    return Err(Failure::Paging("repeat themselves"));
                }
                // A page that had to be fetched again may end elsewhere than its first attempt did.
                let early = early.filter(|early| early.token == next_token);
                self.pending = Some(early.unwrap_or_else(|| self.request(next_token)));
            }
            if !is_empty {
                self.is_resuming = false;
                let (resource_type, skip_through) = (
                    Arc::clone(&self.list.resource_type),
                    self.skip_through.clone(),
                );
                self.last_page = Some(Page {
                    resource_type,
                    body: Arc::new(body),
                    skip_through,
                });
                return Ok(self.last_page.clone());
            }
        }
        Err(Failure::Paging("are empty and never end"))
    }

    /// The token to go on with, after the request with `token` has failed.
    fn recover(&mut self, token: &str, failure: Failure) -> Result<String, Failure> {
        let Failure::Refused(refusal) = &failure else {
            return Err(failure);
        };
        match refusal.status {
            StatusCode::BAD_REQUEST if token.is_empty() && !self.list.field_selector.is_empty() => {
                self.list.field_selector.clear();
                Ok(String::new())
            }
            StatusCode::GONE if token.is_empty() => Err(failure),
            StatusCode::GONE if refusal.resume_token.is_some() && !self.is_resuming => {
                self.is_resuming = true;
                Ok(refusal.resume_token.clone().unwrap_or_default().into())
            }
            StatusCode::GONE => {
                self.skip_through = self.skip_through.take().max(self.last_key()?);
                // If tokens keep expiring, only a list that needs none can get to the end.
                self.page_size = self.page_size.filter(|_| !self.has_restarted);
                self.has_restarted = true;
                Ok(String::new())
            }
            _ => Err(failure),
        }
    }

    fn last_key(&self) -> Result<Option<String>, Failure> {
        let Some(page) = &self.last_page else {
            return Ok(None);
        };
        let mut keys = Vec::new();
        page.for_each(&mut Arena::new(), |_, object| {
            keys.push(page::storage_key(object))
        })
        .map_err(|_| Failure::Malformed)?;
        if keys.is_sorted() {
            Ok(keys.pop())
        } else {
            Err(Failure::Paging("expired, and are in no order to resume by"))
        }
    }

    fn request(&self, token: String) -> Pending {
        let limit = self
            .page_size
            .map(|size| size.to_string())
            .unwrap_or_default();
        let List {
            label_selector,
            field_selector,
            ..
        } = &self.list;
        let query = [
            ("limit", &limit),
            ("labelSelector", label_selector),
            ("fieldSelector", field_selector),
            ("continue", &token),
        ];
        let given = query.iter().filter(|(_, value)| !value.is_empty());
        let query: Vec<_> = given
            .map(|(key, value)| format!("{key}={}", escape(value)))
            .collect();
        let mut call = Call::get(format!("{}?{}", self.list.path(), query.join("&")));
        if self.list.metadata_only {
            call.accept = METADATA_ONLY;
        }
        let (found, next_token) = oneshot::channel();
        let (work, answer) = fetch(self.client.clone(), call, found).remote_handle();
        tokio::spawn(work);
        Pending {
            token,
            next_token,
            answer,
        }
    }
}

/// Fetches a page, and passes on its continue token as soon as that has arrived.
async fn fetch(
    client: Client,
    call: Call,
    found: oneshot::Sender<String>,
) -> Result<(Envelope, Body), Failure> {
    let mut found = Some(found);
    let watch = |body: &Body| {
        let Some(sender) = found.take() else {
            return Ok(());
        };
        match page::early_token(body) {
            Some(token) => _ = sender.send(token),
            None => found = (body.bytes.len() < HEAD_BYTES).then_some(sender),
        }
        Ok(())
    };
    client
        .send_observing(&call, watch, |body| Ok((Envelope::of(&body)?, body)))
        .await
}

impl Cluster {
    /// Visits the objects of a list, with one page in memory at a time.
    pub fn each(&self, list: &List, mut visit: impl FnMut(Value<'_>)) -> Result<(), Failure> {
        let mut pager =
            self.wait(async { Pager::start(self.client.clone(), list.clone(), self.page_size) });
        let mut arena = Arena::new();
        while let Some(page) = self.wait(pager.next())? {
            page.for_each(&mut arena, |_, object| visit(object))
                .map_err(|_| Failure::Malformed)?;
        }
        Ok(())
    }

    /// Visits the objects of a list as values of a serde type.
    pub fn each_as<T: DeserializeOwned>(
        &self,
        list: &List,
        mut visit: impl FnMut(T),
    ) -> Result<(), Failure> {
        let mut outcome = Ok(());
        self.each(list, |object| {
            match serde_json::to_value(object).and_then(serde_json::from_value) {
                Ok(item) => visit(item),
                Err(_) => outcome = Err(Failure::Malformed),
            }
        })?;
        outcome
    }

    /// A whole list in memory, with its objects under `items`. More than `byte_limit` of JSON is refused.
    pub fn collect(&self, list: &List, byte_limit: usize) -> Result<Document, Failure> {
        let mut pager =
            self.wait(async { Pager::start(self.client.clone(), list.clone(), self.page_size) });
        Document::build(|arena| {
            let (mut items, mut scratch, mut bytes) = (Vec::new(), Arena::new(), 0);
            while let Some(page) = self.wait(pager.next())? {
                bytes += page.body.stated_size().unwrap_or_default();
                if bytes > byte_limit {
                    return Err(Failure::TooLarge(byte_limit));
                }
                page.for_each(&mut scratch, |_, object| items.push(arena.copy(object)))
                    .map_err(|_| Failure::Malformed)?;
            }
            let (api_version, kind) = (
                list.resource_type.api_version(),
                format!("{}List", list.resource_type.kind),
            );
            let body = arena.map(&[("metadata", arena.map(&[])), ("items", arena.list(&items))]);
            Ok(with_type(
                arena,
                body,
                arena.str(&api_version),
                arena.str(&kind),
            ))
        })
    }
}

//! Fetches one list, page by page, with every object exactly once.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::RemoteHandle;
use http::StatusCode;
use kyverno_engine::{Arena, Document, Value};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::Cluster;
use super::api::body::{Body, RESPONSE_LIMIT};
use super::api::client::{Call, Client};
use super::api::failure::Failure;
use super::budget::{Budget, Reservation, Share};
pub use super::list::List;
use super::page::{self, Envelope, HEAD_BYTES, Page, with_type};
use super::page_size::{self, PageSize};

/// A list that takes this many requests in a row without giving an object is taken to be endless.
const EMPTY_PAGE_LIMIT: u32 = 100;

/// What a first page is expected to take on the wire.
const FIRST_PAGE_BYTES: usize = 256 << 10;

/// Walks through the pages of one list. It recovers from expired continue tokens.
pub(super) struct Pager {
    client: Client,
    list: List,
    share: Share,
    /// `None` asks for the whole list at once.
    size: Option<PageSize>,
    /// What the next page is expected to take on the wire.
    expected_bytes: usize,
    /// The request for the next page. `None` after the last page.
    pending: Option<Pending>,
    /// How many objects follow the last page, if the server has said so.
    remaining: Option<u64>,
    /// Kept to learn how far we had come, should the list have to start again.
    last_page: Option<Page>,
    /// After the list has started again: the key of the last object that was already given.
    skip_through: Option<String>,
    has_restarted: bool,
    /// Whether the pending token is one that the server offered in place of an expired one.
    is_resuming: bool,
}

/// A request on its way. Dropping it cancels it.
struct Pending {
    /// The continue token that was sent. `None` for the first page.
    token: Option<String>,
    limit: Option<u32>,
    /// Gets the next page's token as soon as that has arrived, ahead of the objects.
    early_token: oneshot::Receiver<String>,
    answer: RemoteHandle<Result<Download, Failure>>,
}

/// What came of a request that did not fail.
enum Download {
    Page(Envelope, Body, Reservation),
    /// The page was larger than a page should be. This is its size, if it came whole.
    TooLarge(Option<usize>),
    /// The page was larger than expected, and the budget had no room for it.
    NoRoom,
}

impl Pager {
    /// Sends the first request. Pages have at most `batch_size` objects.
    pub fn start(client: Client, list: List, batch_size: u32, share: Share) -> Self {
        let mut pager = Pager {
            client,
            size: Some(PageSize::new(&list, batch_size)),
            list,
            share,
            expected_bytes: FIRST_PAGE_BYTES,
            pending: None,
            remaining: None,
            last_page: None,
            skip_through: None,
            has_restarted: false,
            is_resuming: false,
        };
        pager.pending = Some(pager.request(None));
        pager
    }

    /// Returns the next page that has objects, and its room in the budget. By then the page after
    /// it is on its way.
    pub async fn next(&mut self) -> Result<Option<(Page, Reservation)>, Failure> {
        for _ in 0..EMPTY_PAGE_LIMIT {
            let Some(pending) = self.pending.take() else {
                return Ok(None);
            };
            if let Some(page) = self.receive(pending).await? {
                return Ok(Some(page));
            }
        }
        Err(Failure::Paging("are empty and never end"))
    }

    /// Returns how many more requests the list will take, or at least take if the server does not say.
    pub fn pages_left(&self) -> u64 {
        match (&self.pending, &self.size, self.remaining) {
            (None, _, _) => 0,
            (Some(_), Some(size), Some(objects)) => objects.div_ceil(size.length().into()).max(1),
            (Some(_), _, _) => 1,
        }
    }

    /// Waits for one answer, and sends the request that follows from it. Returns the page, unless it
    /// is empty or has to be asked for again.
    async fn receive(&mut self, pending: Pending) -> Result<Option<(Page, Reservation)>, Failure> {
        let Pending { token, limit, .. } = pending;
        let early_token = pending.early_token.await.ok();
        let knows_length = self.size.as_ref().is_some_and(|size| !size.is_guess());
        let early = early_token
            .filter(|_| knows_length)
            .map(|next| self.request(Some(next)));
        let next_token = match pending.answer.await {
            Ok(Download::Page(envelope, body, room)) => {
                if envelope.next_token.is_some() && !envelope.is_empty {
                    if envelope.next_token == token {
                        return Err(Failure::Paging("repeat themselves"));
                    }
                    self.measure(limit, &body);
                }
                self.remaining = envelope.remaining;
                // A page that had to be fetched again may end elsewhere than its first attempt did.
                let early = early.filter(|early| early.token == envelope.next_token);
                self.pending = early.or_else(|| Some(self.request(Some(envelope.next_token?))));
                return Ok((!envelope.is_empty).then(|| (self.keep(body), room)));
            }
            Ok(Download::TooLarge(bytes)) => {
                if let (Some(size), Some(limit)) = (&mut self.size, limit) {
                    size.was_too_large(limit, bytes);
                }
                self.expected_bytes = page_size::MOST_BYTES;
                token
            }
            Ok(Download::NoRoom) => {
                self.expected_bytes = page_size::MOST_BYTES;
                token
            }
            Err(failure) => self.recover(token.is_none(), failure)?,
        };
        self.pending = Some(self.request(next_token));
        Ok(None)
    }

    /// Learns from a full page how long the next one should be, and how large it will be.
    fn measure(&mut self, limit: Option<u32>, body: &Body) {
        self.expected_bytes = body.bytes.len();
        if let (Some(size), Some(limit), Some(bytes)) = (&mut self.size, limit, body.stated_size())
        {
            size.measured(limit, bytes);
        }
    }

    /// Makes a page of `body`, and remembers it as the last one.
    fn keep(&mut self, body: Body) -> Page {
        let page = Page {
            resource_type: Arc::clone(&self.list.resource_type),
            body: Arc::new(body),
            skip_through: self.skip_through.clone(),
        };
        self.is_resuming = false;
        self.last_page = Some(page.clone());
        page
    }

    /// Returns the token to go on with after a failure, or `None` to start the list again.
    fn recover(&mut self, is_first: bool, failure: Failure) -> Result<Option<String>, Failure> {
        let Failure::Refused(response) = &failure else {
            return Err(failure);
        };
        match response.status {
            StatusCode::BAD_REQUEST if is_first && self.list.drop_optional_fields() => Ok(None),
            StatusCode::GONE if is_first => Err(failure),
            StatusCode::GONE if response.resume_token.is_some() && !self.is_resuming => {
                self.is_resuming = true;
                Ok(response.resume_token.as_deref().map(str::to_owned))
            }
            StatusCode::GONE => {
                self.skip_through = self.skip_through.take().max(self.last_key()?);
                if self.has_restarted {
                    // If tokens keep expiring, only a list that needs none can get to the end.
                    self.size = None;
                }
                self.has_restarted = true;
                Ok(None)
            }
            _ => Err(failure),
        }
    }

    /// Returns the key of the last object that was given.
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

    /// Starts the request for the page at `token`. It is sent once the budget has room.
    fn request(&self, token: Option<String>) -> Pending {
        let limit = self.size.as_ref().map(PageSize::length);
        let call = self.list.page_call(limit, token.as_deref());
        // A page that cannot be made shorter has to be taken as it is.
        let most_bytes = match limit {
            Some(2..) => page_size::MOST_BYTES,
            _ => RESPONSE_LIMIT,
        };
        let client = self.client.clone();
        let room = self.share.clone().reserve(self.expected_bytes);
        let (sender, early_token) = oneshot::channel();
        let work = async move { download(&client, &call, most_bytes, room.await, sender).await };
        let (work, answer) = work.remote_handle();
        tokio::spawn(work);
        Pending {
            token,
            limit,
            early_token,
            answer,
        }
    }
}

/// Fetches a page, and passes on its continue token as soon as that has arrived.
async fn download(
    client: &Client,
    call: &Call,
    most_bytes: usize,
    mut room: Reservation,
    early_token: oneshot::Sender<String>,
) -> Result<Download, Failure> {
    let mut early_token = Some(early_token);
    let mut stopped = None;
    let observe = |body: &Body| {
        pass_on_token(body, &mut early_token);
        let bytes = body.bytes.len();
        if bytes > most_bytes {
            stopped = Some(Download::TooLarge(None));
        } else if !room.cover(bytes) {
            stopped = Some(Download::NoRoom);
        }
        match stopped {
            Some(_) => Err(Failure::TooLarge(most_bytes)),
            None => Ok(()),
        }
    };
    let decode = |body: Body| match body.stated_size() {
        Some(bytes) if bytes > most_bytes => Ok(Err(bytes)),
        _ => Ok(Ok((Envelope::of(&body)?, body))),
    };
    let answer = client.send_observing(call, observe, decode).await;
    if let Some(stopped) = stopped {
        return Ok(stopped);
    }
    Ok(match answer? {
        Ok((envelope, body)) => {
            room.shrink_to(body.bytes.len());
            Download::Page(envelope, body, room)
        }
        Err(bytes) => Download::TooLarge(Some(bytes)),
    })
}

/// Sends the continue token, if the body so far has it. Gives up once it is too late for that.
fn pass_on_token(body: &Body, sender: &mut Option<oneshot::Sender<String>>) {
    let Some(waiting) = sender.take() else { return };
    match Envelope::of_start(body) {
        Some(envelope) => {
            if let Some(token) = envelope.next_token {
                let _ = waiting.send(token);
            }
        }
        None if body.bytes.len() < HEAD_BYTES => *sender = Some(waiting),
        None => {}
    }
}

impl Cluster {
    /// Starts a list that is read on its own, with at most `batch_size` objects in a page.
    pub(super) fn pager(&self, list: &List, batch_size: u32) -> Pager {
        let _inside_runtime = self.runtime.enter();
        let share = Budget::default().share(0);
        Pager::start(self.client.clone(), list.clone(), batch_size, share)
    }

    /// Visits the objects of a list, with only a few pages in memory at a time.
    pub fn each(&self, list: &List, mut visit: impl FnMut(Value<'_>)) -> Result<(), Failure> {
        let mut pager = self.pager(list, self.batch_size);
        let mut arena = Arena::new();
        while let Some((page, _room)) = self.wait(pager.next())? {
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

    /// Returns a whole list, with its objects under `items`. Fails for more than `byte_limit` of JSON.
    pub fn collect(&self, list: &List, byte_limit: usize) -> Result<Document, Failure> {
        let mut pager = self.pager(list, self.batch_size);
        Document::build(|arena| {
            let mut items = Vec::new();
            let mut scratch = Arena::new();
            let mut bytes = 0;
            while let Some((page, _room)) = self.wait(pager.next())? {
                bytes += page.body.stated_size().unwrap_or_default();
                if bytes > byte_limit {
                    return Err(Failure::TooLarge(byte_limit));
                }
                page.for_each(&mut scratch, |_, object| items.push(arena.copy(object)))
                    .map_err(|_| Failure::Malformed)?;
            }
            let api_version = arena.str(&list.resource_type.api_version());
            let kind = arena.str(&format!("{}List", list.resource_type.kind));
            let body = arena.map(&[("metadata", arena.map(&[])), ("items", arena.list(&items))]);
            Ok(with_type(arena, body, api_version, kind))
        })
    }
}

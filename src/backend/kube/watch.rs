//! The body of a watch, as events.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt};
use http_body_util::{BodyDataStream, BodyExt};
use kube::client::Body;
use serde::de::DeserializeOwned;

use super::collection::Collection;
use super::decode::Decoder;
use super::status::excerpt;
use super::transport::Call;
use crate::backend::{Error, ErrorKind, WatchEvent};

pub(super) struct Events<K> {
    call: Call,
    /// `None` once the watch has ended.
    body: Option<BodyDataStream<Body>>,
    unread: Bytes,
    /// The start of a line that spans chunks. Any other line is decoded where it lies.
    partial: Vec<u8>,
    /// Whether this is a streaming list that is not yet whole.
    listing: bool,
    decoder: Decoder,
    /// The most bytes in a line.
    limit: usize,
    object: PhantomData<fn() -> K>,
}

impl<K: Clone + DeserializeOwned> Events<K> {
    pub(super) fn new(call: Call, body: Body, listing: bool, collection: &Collection) -> Self {
        Self {
            call,
            body: Some(body.into_data_stream()),
            unread: Bytes::new(),
            partial: Vec::new(),
            listing,
            decoder: collection.decoder,
            limit: collection.object_limit,
            object: PhantomData,
        }
    }

    fn poll_event(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<WatchEvent<K>>, Error>> {
        loop {
            while let Some(end) = memchr::memchr(b'\n', &self.unread) {
                self.make_room(end)?;
                let event = if self.partial.is_empty() {
                    self.decode(&self.unread[..end])
                } else {
                    self.partial.extend_from_slice(&self.unread[..end]);
                    self.decode(&self.partial)
                };
                self.partial.clear();
                self.unread.advance(end + 1);
                if !matches!(event, Ok(None)) {
                    return Poll::Ready(event);
                }
            }
            self.make_room(self.unread.len())?;
            self.partial
                .extend_from_slice(&std::mem::take(&mut self.unread));
            let Some(body) = &mut self.body else {
                let last = std::mem::take(&mut self.partial);
                return Poll::Ready(self.decode(&last));
            };
            match ready!(body.poll_next_unpin(context)) {
                Some(chunk) => self.unread = chunk.map_err(|error| self.call.broken(&error))?,
                None => self.body = None,
            }
        }
    }

    fn make_room(&self, more: usize) -> Result<(), Error> {
        match self.partial.len() + more > self.limit {
            true => Err(self.call.too_large("an event", self.limit)),
            false => Ok(()),
        }
    }

    /// `None` for a blank line.
    fn decode(&self, line: &[u8]) -> Result<Option<WatchEvent<K>>, Error> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        match self.decoder.event(line) {
            Ok(Ok(event)) => Ok(Some(event)),
            // This is how a server whose etcd is too old for streaming lists refuses one.
            Ok(Err(status)) if self.listing && status.code == 500 => {
                Err(status.into_error_of(ErrorKind::Invalid, &self.call))
            }
            Ok(Err(status)) => Err(status.into_error(&self.call)),
            Err(error) if error.is_eof() => Err(self
                .call
                .error(ErrorKind::Unknown, "it ended within an event")),
            Err(error) => {
                let problem = format_args!("{:?} is no event: {error}", excerpt(line));
                Err(self.call.error(ErrorKind::Undecodable, problem))
            }
        }
    }
}

impl<K: Clone + DeserializeOwned> Stream for Events<K> {
    type Item = Result<WatchEvent<K>, Error>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let event = ready!(this.poll_event(context));
        match event {
            Ok(Some(WatchEvent::ListEnd(_))) => this.listing = false,
            // What follows an error would leave a gap.
            Err(_) => (this.body, this.unread, this.partial) = Default::default(),
            Ok(_) => {}
        }
        Poll::Ready(event.transpose())
    }
}

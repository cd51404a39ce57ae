//! Turns the pages of a list, of any type, into the collector machine's inputs.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::backend::{self, ContinueToken, ListRequest, Source, Undecodable};
use crate::heartbeat::machine::collector::{Condition, Input, Revision};
use crate::heartbeat::{Config, Error, record};
use crate::{Key, Object, Panic};

pub(super) struct Batch {
    pub(super) inputs: Vec<Input<Key>>,
    /// Why each undecodable object is so, for the report.
    pub(super) errors: Vec<(Key, Error)>,
    pub(super) next: Option<ContinueToken>,
}

pub(super) type Reading<'a> = BoxFuture<'a, Result<Batch, Error>>;

pub(super) trait List: Send + Sync {
    fn page<'a>(&'a self, config: &'a Config, after: Option<ContinueToken>) -> Reading<'a>;
}

pub(super) struct Objects<S>(pub(super) S);

pub(super) struct References<S, F> {
    pub(super) source: S,
    pub(super) targets: F,
}

impl<S: Source> List for Objects<S> {
    fn page<'a>(&'a self, config: &'a Config, after: Option<ContinueToken>) -> Reading<'a> {
        let reading = read(&self.0, config, after, |item, batch| {
            let (key, uid, version, condition) = match item {
                Ok(object) => {
                    let condition = record::condition(&object, &config.annotation);
                    (object.key(), object.uid(), object.version(), condition)
                }
                Err(item) => {
                    let (key, uid) = (item.key.clone(), item.uid.clone());
                    let version = item.version.clone();
                    batch.errors.push((key.clone(), undecodable(&self.0, item)));
                    (key, uid, version, Condition::Undecodable)
                }
            };
            (batch.inputs).push(Input::Object(key, Revision { uid, version }, condition));
            Ok(())
        });
        reading.boxed()
    }
}

impl<S, F, I> List for References<S, F>
where
    S: Source,
    F: Fn(&S::Object) -> I + Send + Sync,
    I: IntoIterator<Item = Key>,
{
    fn page<'a>(&'a self, config: &'a Config, after: Option<ContinueToken>) -> Reading<'a> {
        // A reference that cannot be read might name any object, so it fails the whole list.
        let reading = read(&self.source, config, after, |item, batch| {
            let reference = item.map_err(|item| undecodable(&self.source, item))?;
            let named = || (self.targets)(&reference).into_iter().map(Input::Reference);
            Panic::catch("targets", || batch.inputs.extend(named())).map_err(|panic| {
                tracing::error!(reference = %reference.key(), %panic, "cannot read a reference");
                panic.into()
            })
        });
        reading.boxed()
    }
}

async fn read<S: Source>(
    source: &S,
    config: &Config,
    after: Option<ContinueToken>,
    take: impl Fn(backend::Item<S::Object>, &mut Batch) -> Result<(), Error>,
) -> Result<Batch, Error> {
    let request = source.list(ListRequest::new(config.page_size, after));
    let page = backend::Error::within(config.request_timeout, request).await?;
    let mut batch = Batch {
        inputs: Vec::with_capacity(page.items.len()),
        errors: Vec::new(),
        next: page.next,
    };
    for item in page.items {
        take(item, &mut batch)?;
    }
    Ok(batch)
}

fn undecodable(source: &impl Source, item: Box<Undecodable>) -> Error {
    let collection = source.describe();
    Error::Undecodable { collection, item }
}

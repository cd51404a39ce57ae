//! The objects and the sources of references, without their types.

use futures_util::future::BoxFuture;

use crate::backend::{self, Api, Propagation, Source, Undecodable, list_all};
use crate::heartbeat::machine::collector::Input;
use crate::heartbeat::machine::wire::{self, Verb};
use crate::heartbeat::{Config, Error};
use crate::{Key, Object, Panic};

/// A whole list, as the machine's inputs, and why each undecodable object is so.
pub(super) type Listed = (Vec<Input<Key>>, Vec<(Key, Error)>);

pub(super) trait List: Send + Sync {
    fn read<'a>(&'a self, config: &'a Config) -> BoxFuture<'a, Result<Listed, Error>>;
}

pub(super) trait Objects: List {
    fn send<'a>(&'a self, key: &'a Key, verb: Verb) -> BoxFuture<'a, Result<(), backend::Error>>;
}

pub(super) struct References<S, F> {
    pub(super) source: S,
    pub(super) targets: F,
}

impl<A: Api> Objects for A {
    fn send<'a>(&'a self, key: &'a Key, verb: Verb) -> BoxFuture<'a, Result<(), backend::Error>> {
        Box::pin(async move {
            match verb {
                Verb::Patch(at, patch) => self.patch(key, &at, &patch).await.map(|_| ()),
                Verb::Delete(at) => self.delete(key, &at, Propagation::Unspecified).await,
                Verb::Get | Verb::Create(_) => unreachable!("a collector only patches and deletes"),
            }
        })
    }
}

impl<A: Api> List for A {
    fn read<'a>(&'a self, config: &'a Config) -> BoxFuture<'a, Result<Listed, Error>> {
        let take = |(inputs, errors): &mut Listed, item| {
            let (key, at, condition) = wire::listed(&item, &config.annotation);
            errors.extend(
                item.err()
                    .map(|item| (key.clone(), undecodable(self, item))),
            );
            inputs.push(Input::Object(key, at, condition));
            Ok(())
        };
        Box::pin(list_all(
            self,
            config.page_size,
            config.request_timeout,
            take,
        ))
    }
}

impl<S, F, I> List for References<S, F>
where
    S: Source,
    F: Fn(&S::Object) -> I + Send + Sync,
    I: IntoIterator<Item = Key>,
{
    fn read<'a>(&'a self, config: &'a Config) -> BoxFuture<'a, Result<Listed, Error>> {
        let take = |named: &mut foldhash::HashSet<Key>, item: backend::Item<S::Object>| {
            let reference = item.map_err(|item| undecodable(&self.source, item))?;
            Panic::catch("targets", || named.extend((self.targets)(&reference))).map_err(|panic| {
                tracing::error!(reference = %reference.key(), %panic, "cannot read a reference");
                Error::from(panic)
            })
        };
        Box::pin(async move {
            let named =
                list_all(&self.source, config.page_size, config.request_timeout, take).await?;
            Ok((
                named.into_iter().map(Input::Reference).collect(),
                Vec::new(),
            ))
        })
    }
}

fn undecodable(source: &impl Source, item: Box<Undecodable>) -> Error {
    let collection = source.describe();
    Error::Undecodable { collection, item }
}

//! The user's code, which may fail or panic.

use std::sync::Arc;

use educe::Educe;

use super::Error;
use super::cached::{Cached, Report};
use super::index::Terms;
use crate::backend::Undecodable;
use crate::{Object, Panic};

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Transform<K> = Box<dyn Fn(&mut K) -> Result<(), BoxError> + Send + Sync>;
type IndexFunction<K> = Box<dyn Fn(&K) -> Vec<String> + Send + Sync>;
type OnError = Box<dyn Fn(&Error) + Send + Sync>;

#[derive(Educe)]
#[educe(Default)]
pub(super) struct Callbacks<K> {
    pub(super) transforms: Vec<Transform<K>>,
    pub(super) indexes: Vec<(String, IndexFunction<K>)>,
    pub(super) on_error: Option<OnError>,
}

impl<K: Object> Callbacks<K> {
    /// Transforms an object, and works out where the indexes file it.
    pub(super) fn admit(&self, mut cached: Cached<K>) -> Result<Cached<K>, Report> {
        if self.transforms.is_empty() && self.indexes.is_empty() {
            return Ok(cached);
        }
        let object = Arc::make_mut(&mut cached.object);
        let (key, uid, version) = (object.key(), object.uid(), object.version());
        let terms = self.transform(object).and_then(|()| {
            let same = (object.name(), object.uid(), object.version())
                == (key.name(), uid.clone(), version.clone())
                && object.namespace().filter(|it| !it.is_empty()) == key.namespace();
            if !same {
                return Err("the transform changed its name, namespace, UID or version".to_owned());
            }
            self.terms(object).map_err(|panic| panic.to_string())
        });
        let terms = terms.map_err(|cause| Undecodable::new(key, uid, version, cause))?;
        cached.terms = (!terms.is_empty()).then(|| Arc::new(terms));
        Ok(cached)
    }

    pub(super) fn report(&self, error: &Error) {
        if let Some(on_error) = &self.on_error
            && let Err(panic) = Panic::catch("on_error", || on_error(error))
        {
            tracing::error!(%panic);
        }
    }

    fn transform(&self, object: &mut K) -> Result<(), String> {
        for transform in &self.transforms {
            Panic::catch("the transform", || transform(object))
                .map_err(|panic| panic.to_string())?
                .map_err(|error| format!("the transform failed: {error}"))?;
        }
        Ok(())
    }

    fn terms(&self, object: &K) -> Result<Terms, Panic> {
        let mut terms = Terms::new();
        for (number, (_, function)) in self.indexes.iter().enumerate() {
            let values = Panic::catch("an index function", || function(object))?;
            terms.extend(values.into_iter().map(|value| (number, value)));
        }
        terms.shrink_to_fit();
        Ok(terms)
    }
}

//! Runs an existing kube-rs reconciler on informers.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::fmt;
use std::hash::Hash;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::stream::{BoxStream, SelectAll};
use futures_util::{Stream, StreamExt, stream};
use kube::runtime::controller::{ReconcileReason, ReconcileRequest};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;

use super::{Event, Informer};
use crate::{Key, Object, Panic};

/// The store and the stream of requests that [`kube::runtime::applier`] takes. For kube's
/// `Controller`, see [`into_objects`](Self::into_objects).
///
/// Each change is in the store before it triggers a reconcile, and a delete that only a relist
/// reveals triggers one too. Nothing is reconciled until every informer has synced. The stream ends
/// when one of them is shut down.
///
/// kube's store holds its own copy of each object. A related object that comes and goes unseen, as
/// within a gap in the watch, triggers nothing, so requeue now and then.
///
/// ```no_run
/// use std::sync::Arc;
///
/// use futures_util::StreamExt;
/// use k8s_openapi::api::apps::v1::ReplicaSet;
/// use k8s_openapi::api::core::v1::Pod;
/// use kube::runtime::controller::{Action, Config, applier};
/// use tenure::backend::kube::Api;
/// use tenure::informer::{Informer, Triggers};
///
/// # async fn reconcile(_: Arc<ReplicaSet>, _: Arc<()>) -> Result<Action, kube::Error> { todo!() }
/// # fn on_error(_: Arc<ReplicaSet>, _: &kube::Error, _: Arc<()>) -> Action { todo!() }
/// # async fn example(client: kube::Client) -> Result<(), tenure::ConfigError> {
/// let sets = Informer::builder(Api::<ReplicaSet>::new(client.clone())).start()?;
/// let pods = Informer::builder(Api::<Pod>::new(client)).start()?;
/// let triggers = Triggers::new(&sets).owns(&pods);
///
/// let run = |set, context| Box::pin(reconcile(set, context));
/// applier(run, on_error, Arc::new(()), triggers.store(), triggers, Config::default())
///     .for_each(async |outcome| println!("{outcome:?}"))
///     .await;
/// # Ok(())
/// # }
/// ```
#[must_use = "triggers do nothing unless they are given to `applier`"]
pub struct Triggers<K>
where
    K: kube::Resource<DynamicType: Clone + Eq + Hash> + Clone + 'static,
{
    kind: K::DynamicType,
    store: Store<K>,
    /// Dropped at the end, so that nobody waits for a store that will never be ready.
    writer: Option<Writer<K>>,
    inputs: SelectAll<BoxStream<'static, Input<K>>>,
    /// How many informers have yet to sync, and the objects that wait for that.
    unsynced: usize,
    held: HashMap<Key, Arc<K>>,
    requests: VecDeque<ReconcileRequest<K>>,
}

enum Input<K: kube::Resource> {
    Own(Event<K>),
    Related(Vec<ObjectRef<K>>),
    Synced,
    Ended,
}

impl<K> Triggers<K>
where
    K: kube::Resource + Clone + Send + Sync + 'static,
    K::DynamicType: Clone + Eq + Hash + Send,
{
    /// Reconciles each object of `informer` when it is added or updated.
    pub fn new(informer: &Informer<K>) -> Self
    where
        K::DynamicType: Default,
    {
        Self::new_with(informer, K::DynamicType::default())
    }

    /// As [`new`](Self::new), for a type such as `DynamicObject` that does not know its kind.
    pub fn new_with(informer: &Informer<K>, kind: K::DynamicType) -> Self {
        let writer = Writer::new(kind.clone());
        let triggers = Self {
            kind,
            store: writer.as_reader(),
            writer: Some(writer),
            inputs: SelectAll::new(),
            unsynced: 0,
            held: HashMap::new(),
            requests: VecDeque::new(),
        };
        triggers.follow(informer, Input::Own)
    }

    /// Reconciles the owners of each object of `children` that is added, updated or deleted.
    pub fn owns<C: Object>(self, children: &Informer<C>) -> Self {
        let kind = self.kind.clone();
        self.watches(children, move |child| {
            let is_ours = |owner: &crate::OwnerReference| {
                let group = owner.api_version.split_once('/').unwrap_or_default().0;
                owner.kind == K::kind(&kind) && group == K::group(&kind)
            };
            let owners = child.owners().into_iter().filter(is_ours).map(|owner| {
                let mut reference = ObjectRef::new_with(&owner.name, kind.clone());
                reference.namespace = child.namespace().map(str::to_owned);
                reference
            });
            owners.collect::<Vec<_>>()
        })
    }

    /// Reconciles what `targets` names for each object of `related` that is added, updated or
    /// deleted, both as it was and as it is. A panic in `targets` is logged.
    pub fn watches<C, I>(
        self,
        related: &Informer<C>,
        targets: impl Fn(&C) -> I + Send + 'static,
    ) -> Self
    where
        C: Object,
        I: IntoIterator<Item = ObjectRef<K>>,
    {
        // A delete can carry a state that has lost the owner who still counts on the object.
        let mut last_told = HashMap::new();
        self.follow(related, move |event| {
            let (old, new) = match event {
                Event::Added(new) | Event::Updated { new, .. } => {
                    (last_told.insert(new.key(), Arc::clone(&new)), new)
                }
                Event::Deleted { object, .. } => (last_told.remove(&object.key()), object),
                Event::Synced => return Input::Synced,
            };
            let mut found = Vec::new();
            for object in old.into_iter().chain([new]) {
                if let Err(panic) = Panic::catch("the mapper", || found.extend(targets(&object))) {
                    tracing::error!(%panic, key = %object.key());
                }
            }
            Input::Related(found)
        })
    }

    /// The store to give to `applier`. It follows the informer while this stream is polled.
    pub fn store(&self) -> Store<K> {
        self.store.clone()
    }

    /// The objects to reconcile, for `Controller::for_stream`, beside [`store`](Self::store). That
    /// constructor needs kube's feature `unstable-runtime`.
    pub fn into_objects(self) -> impl Stream<Item = Result<K, watcher::Error>> + Send
    where
        K::DynamicType: Sync + Unpin,
    {
        let store = self.store();
        self.filter_map(move |Ok(request)| {
            std::future::ready(store.get(&request.obj_ref).map(|it| Ok(K::clone(&it))))
        })
    }

    fn follow<C: Object>(
        mut self,
        informer: &Informer<C>,
        input: impl FnMut(Event<C>) -> Input<K> + Send + 'static,
    ) -> Self {
        let inputs = informer.subscribe().map(input);
        (self.inputs).push(Box::pin(inputs.chain(stream::iter([Input::Ended]))));
        self.unsynced += 1;
        self
    }

    fn handle(&mut self, input: Input<K>) {
        let is_ready = self.unsynced == 0;
        match input {
            Input::Own(Event::Added(object) | Event::Updated { new: object, .. }) if is_ready => {
                self.write(watcher::Event::Apply(K::clone(&object)));
                self.request(&object, ReconcileReason::ObjectUpdated);
            }
            Input::Own(Event::Added(object) | Event::Updated { new: object, .. }) => {
                self.held.insert(object.key(), object);
            }
            Input::Own(Event::Deleted { object, .. }) => {
                self.held.remove(&object.key());
                self.write(watcher::Event::Delete(Arc::unwrap_or_clone(object)));
            }
            Input::Own(Event::Synced) | Input::Synced => {
                self.unsynced -= 1;
                if self.unsynced == 0 {
                    self.release();
                }
            }
            // One that is not in the store is reconciled when it gets there. Naming each as the
            // store does keeps one at cluster scope from being reconciled twice at once.
            Input::Related(targets) => {
                for target in targets {
                    if let Some(object) = self.store.get(&target) {
                        self.request(&object, ReconcileReason::Unknown);
                    }
                }
            }
            Input::Ended => {
                self.inputs.clear();
                self.writer = None;
            }
        }
    }

    fn release(&mut self) {
        for object in std::mem::take(&mut self.held).into_values() {
            self.write(watcher::Event::InitApply(K::clone(&object)));
            self.request(&object, ReconcileReason::ObjectUpdated);
        }
        self.write(watcher::Event::InitDone);
    }

    fn write(&mut self, event: watcher::Event<K>) {
        if let Some(writer) = &mut self.writer {
            writer.apply_watcher_event(&event);
        }
    }

    fn request(&mut self, object: &K, reason: ReconcileReason) {
        let obj_ref = ObjectRef::from_obj_with(object, self.kind.clone());
        self.requests
            .push_back(ReconcileRequest { obj_ref, reason });
    }
}

impl<K> Stream for Triggers<K>
where
    K: kube::Resource + Clone + Send + Sync + 'static,
    K::DynamicType: Clone + Eq + Hash + Send + Unpin,
{
    type Item = Result<ReconcileRequest<K>, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(request) = self.requests.pop_front() {
                return Poll::Ready(Some(Ok(request)));
            }
            match ready!(self.inputs.poll_next_unpin(context)) {
                Some(input) => self.handle(input),
                None => return Poll::Ready(None),
            }
        }
    }
}

impl<K> fmt::Debug for Triggers<K>
where
    K: kube::Resource<DynamicType: Clone + Eq + Hash> + Clone + 'static,
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Triggers")
            .field("kind", &K::kind(&self.kind))
            .field("unsynced", &self.unsynced)
            .finish_non_exhaustive()
    }
}

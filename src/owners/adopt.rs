use super::Adoption;
use super::machine::wire;
use crate::Object;
use crate::backend::{Api, Error, ErrorKind, Kind, memory};

/// An [`Api`] that knows the kind of its objects, as a reference to one of them must.
pub trait OwnerApi: Api {
    /// The kind of its objects.
    fn kind(&self) -> &Kind;
}

impl<K> OwnerApi for memory::Api<K>
where
    Self: Api,
{
    fn kind(&self) -> &Kind {
        self.kind()
    }
}

#[cfg(feature = "kube")]
impl<K> OwnerApi for crate::backend::kube::Api<K>
where
    Self: Api,
{
    fn kind(&self) -> &Kind {
        self.kind()
    }
}

/// Makes `owner` the controller of `child`, with a reference that blocks. Both may come from a cache.
///
/// A cache can show an owner as live after its orphan deletion has set the child free. To adopt the
/// child back would get it deleted. So this reads the owner from the server first, and patches the
/// child only if that has not changed. If it has, the error is [`ErrorKind::Conflict`]: try again
/// with its next state.
///
/// An adoption that lands after the owner's deletion began is like a child that is created then:
/// the deletion need not wait for it, or orphan it.
///
/// ```
/// use tenure::backend::{Kind, Propagation, memory};
/// use tenure::owners::{Adoption, adopt};
/// use tenure::{Key, Resource};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let maps = memory::Cluster::new().api::<Resource>(&Kind::namespaced("v1", "ConfigMap"));
/// let create = |name| maps.direct().create(&Resource::new(&Key::namespaced("shop", name), ()));
/// let (parent, first, second) = (create("parent")?, create("first")?, create("second")?);
/// assert!(matches!(adopt(&maps, &parent, &maps, &first).await?, Adoption::Adopted(_)));
///
/// maps.direct().delete(&Key::of(&parent), Propagation::Orphan)?;
/// assert_eq!(adopt(&maps, &parent, &maps, &second).await?, Adoption::OwnerGone);
/// # Ok(())
/// # }
/// ```
pub async fn adopt<O: OwnerApi, C: Api>(
    owners: &O,
    owner: &O::Object,
    children: &C,
    child: &C::Object,
) -> Result<Adoption<C::Object>, Error> {
    let (kind, owner_key, key) = (owners.kind(), owner.key(), child.key());
    if owner_key
        .namespace()
        .is_some_and(|it| key.namespace() != Some(it))
    {
        let message =
            format!("{kind} {owner_key} cannot own {key}, which is outside its namespace");
        return Err(Error::new(ErrorKind::Invalid, message));
    }
    let current = owners.get(&owner_key).await?;
    match wire::adoption((kind, owner), current.as_ref(), child) {
        Ok((preconditions, patch)) => {
            (children.patch(&key, &preconditions, &patch).await).map(Adoption::Adopted)
        }
        Err(outcome) => Ok(outcome),
    }
}

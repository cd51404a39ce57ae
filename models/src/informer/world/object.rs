//! Objects of a few bytes, and the production machines as they hold them.

use std::ops::{Index, Range};

use smallvec::SmallVec;
use tenure::backend::server::{self, Body, Stored};
use tenure::backend::{self, ContinueToken, Undecodable};
use tenure::informer::machine::{self, Keyed, Payload};
use tenure::machine::{Series, Visit, Visitor};
use tenure::{Key, Uid, Version};

pub const MOST_KEYS: usize = 3;
/// The key of an object that no list or watch shows.
pub const OTHER_KIND: u8 = MOST_KEYS as u8;

pub type Server = server::Server<u8, Contents>;
pub type Objects = SmallVec<[Object; MOST_KEYS]>;
pub type Item = Result<Object, Object>;
pub type Input = machine::Input<Object, Object, Token>;
pub type Request = machine::Request<Token>;
pub type Reflector = machine::Reflector<Object, Object, Token>;
pub type Op = machine::Op<Object, Object>;
pub type Queue = machine::Queue<Object, Object>;
pub type Store = machine::Store<Object, Object>;
pub type News = machine::News<Object>;
pub type Backlog = machine::Backlog<Object>;
pub type Notice = machine::Notice<Object>;

/// Whether the informer can read a state of an object.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Quality {
    Sound,
    FailsDecoder,
    FailsTransform,
}

/// An object on the server. Its version stands for all else that it holds.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Contents {
    quality: Quality,
    /// Set on the way in and never stored, so that every write is a change.
    edited: bool,
}

impl Contents {
    pub fn new(quality: Quality) -> Self {
        let edited = true;
        Self { quality, edited }
    }
}

impl Body for Contents {
    fn stamp(&mut self, _: &Uid, _: &Version) {
        self.edited = false;
    }
}

/// One state of an object, as the informer receives it.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Object {
    pub key: u8,
    #[visit(with = visit_uid)]
    pub uid: u8,
    #[visit(with = visit_version)]
    pub version: u8,
    pub quality: Quality,
    /// How often the transform has run on it.
    pub transforms: u8,
}

impl Object {
    pub fn read((key, stored): (&u8, &Stored<Contents>)) -> Self {
        Self {
            key: *key,
            uid: stored.uid.number().unwrap_or_default() as u8,
            version: number(&stored.version),
            quality: stored.body.quality,
            transforms: 0,
        }
    }

    pub fn on(server: &Server, key: u8) -> Option<Self> {
        server.objects().get_key_value(&key).map(Self::read)
    }

    /// The item that a source makes of it.
    pub fn decode(self) -> backend::Item<Self> {
        if self.quality != Quality::FailsDecoder {
            return Ok(self);
        }
        let key = Key::cluster(&self.key.to_string());
        Err(Undecodable::new(key, self.uid(), self.version(), "").into())
    }

    pub fn transform(mut self) -> Item {
        if self.quality == Quality::FailsTransform {
            return Err(self);
        }
        self.transforms += 1;
        Ok(self)
    }

    pub fn is_sound(self) -> bool {
        self.quality == Quality::Sound
    }

    pub fn state(self) -> (u8, u8) {
        (self.uid, self.version)
    }

    pub fn place(self) -> usize {
        self.key.into()
    }

    pub fn is_gone_from(self, server: &Server) -> bool {
        Self::on(server, self.key).is_none_or(|current| current.uid != self.uid)
    }
}

pub fn number(version: &Version) -> u8 {
    version.number().unwrap_or_default() as u8
}

pub fn keys() -> Range<u8> {
    0..MOST_KEYS as u8
}

/// An item as the machines hold it.
pub fn payload(item: backend::Item<Object>) -> Item {
    item.map_err(|report| Object {
        key: report.key.name().parse().expect("a key is a number"),
        uid: report.uid.number().unwrap_or_default() as u8,
        version: number(&report.version),
        quality: Quality::FailsDecoder,
        transforms: 0,
    })
}

/// Whether a request can be made again where it broke off, as a streamed or unpaged list cannot.
pub fn has_place(request: &Request) -> bool {
    matches!(request, Request::List(_) | Request::Watch(Some(_)))
}

/// The newest state in a notice.
pub fn subject(notice: &Notice) -> Option<&Object> {
    match notice {
        Notice::Added(new) | Notice::Updated { new, .. } => Some(new),
        Notice::Deleted(tombstone) => Some(&tombstone.last),
        Notice::Synced => None,
    }
}

pub fn reported(store: &Store, key: u8) -> Option<Object> {
    store.unreadable.iter().find(|it| it.key == key).copied()
}

pub fn stored(store: &Store, key: u8) -> Option<Object> {
    store.objects.iter().find(|it| it.key == key).copied()
}

impl Keyed for Object {
    type Part = u8;

    fn key(&self) -> [&u8; 2] {
        [&0, &self.key]
    }

    fn key_hash(&self) -> u64 {
        self.key.into()
    }
}

impl Payload for Object {
    fn uid(&self) -> Uid {
        Uid::from_number(self.uid.into())
    }

    fn version(&self) -> Version {
        Version::from_number(self.version.into())
    }
}

/// Where a list has got to: the moment that it shows, and the first key still to come.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Token {
    pub version: Version,
    pub from: u8,
}

impl Token {
    pub fn start(version: Version) -> Self {
        Self { version, from: 0 }
    }
}

impl From<Token> for ContinueToken {
    fn from(token: Token) -> Self {
        Self::new(format!("{}{}", token.from, token.version))
    }
}

impl From<ContinueToken> for Token {
    fn from(token: ContinueToken) -> Self {
        let (from, version) = token.as_str().split_at(1);
        let (from, version) = (from.parse().expect("a key is a digit"), version.into());
        Self { version, from }
    }
}

/// A version for each key. `versions[object]` is that of the object's key.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Versions([u8; MOST_KEYS]);

impl Versions {
    pub fn set(&mut self, object: &Object) {
        self.0[object.place()] = object.version;
    }
}

impl Index<&Object> for Versions {
    type Output = u8;

    fn index(&self, object: &Object) -> &u8 {
        &self.0[object.place()]
    }
}

impl Visit for Versions {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        (self.0.iter_mut()).for_each(|version| visit_version(version, visitor));
    }
}

fn visit_uid(uid: &mut u8, visitor: &mut dyn Visitor) {
    visit_byte(Series::Uid, uid, visitor);
}

fn visit_version(version: &mut u8, visitor: &mut dyn Visitor) {
    visit_byte(Series::Version, version, visitor);
}

fn visit_byte(series: Series, byte: &mut u8, visitor: &mut dyn Visitor) {
    let mut number = u64::from(*byte);
    visitor.number(series, &mut number);
    *byte = number as u8;
}

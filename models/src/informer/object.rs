//! Objects of a few bytes, and the production machines as they hold them.

use std::fmt;

use tenure::backend::server::{self, Body, Stored};
use tenure::informer::machine::{self, Keyed, Payload};
use tenure::machine::{Series, Visit, Visitor};
use tenure::{Uid, Version};

pub(super) const MOST_KEYS: usize = 3;

pub(super) type Server = server::Server<u8, Contents>;
pub(super) type Item = Result<Object, Object>;
pub(super) type Input = machine::Input<Object, Object, Token>;
pub(super) type Request = machine::Request<Token>;
pub(super) type Reflector = machine::Reflector<Object, Object, Token>;
pub(super) type Op = machine::Op<Object, Object>;
pub(super) type Queue = machine::Queue<Object, Object>;
pub(super) type Store = machine::Store<Object, Object>;
pub(super) type News = machine::News<Object>;
pub(super) type Backlog = machine::Backlog<Object>;
pub(super) type Notice = machine::Notice<Object>;

/// Whether the informer can read a state of an object.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Quality {
    Sound,
    FailsDecoder,
    FailsTransform,
}

/// An object on the server. Its version stands for all else that it holds.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Contents {
    quality: Quality,
    /// Set on the way in and never stored, so that every write is a change.
    edited: bool,
}

impl Contents {
    pub(super) fn new(quality: Quality) -> Self {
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
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct Object {
    pub(super) key: u8,
    pub(super) uid: u8,
    pub(super) version: u8,
    pub(super) quality: Quality,
    /// How often the transform has run on it.
    pub(super) transforms: u8,
}

impl Object {
    pub(super) fn read((key, stored): (&u8, &Stored<Contents>)) -> Self {
        Self {
            key: *key,
            uid: stored.uid.number().unwrap_or_default() as u8,
            version: number(&stored.version),
            quality: stored.body.quality,
            transforms: 0,
        }
    }

    pub(super) fn on(server: &Server, key: u8) -> Option<Self> {
        server.objects().get_key_value(&key).map(Self::read)
    }

    pub(super) fn decode(self) -> Item {
        match self.quality {
            Quality::FailsDecoder => Err(self),
            Quality::Sound | Quality::FailsTransform => Ok(self),
        }
    }

    pub(super) fn transform(mut self) -> Item {
        if self.quality == Quality::FailsTransform {
            return Err(self);
        }
        self.transforms += 1;
        Ok(self)
    }

    pub(super) fn is_sound(self) -> bool {
        self.quality == Quality::Sound
    }

    pub(super) fn state(self) -> (u8, u8) {
        (self.uid, self.version)
    }

    pub(super) fn place(self) -> usize {
        self.key.into()
    }

    pub(super) fn is_gone_from(self, server: &Server) -> bool {
        Self::on(server, self.key).is_none_or(|current| current.uid != self.uid)
    }
}

pub(super) fn number(version: &Version) -> u8 {
    version.number().unwrap_or_default() as u8
}

pub(super) fn name(key: u8) -> char {
    char::from(b'a' + key)
}

pub(super) fn stored(store: &Store, key: u8) -> Option<Object> {
    store.objects.iter().find(|it| it.key == key).copied()
}

/// Such as "a (UID 1, version 2) and b (UID 2, version 3)".
pub(super) fn in_words(objects: impl IntoIterator<Item = Object>) -> String {
    let each: Vec<_> = objects.into_iter().map(|it| it.to_string()).collect();
    if each.is_empty() {
        return "nothing".to_owned();
    }
    each.join(" and ")
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flaw = match self.quality {
            Quality::Sound => "",
            Quality::FailsDecoder => ", undecodable",
            Quality::FailsTransform => ", refused by the transform",
        };
        let Self { uid, version, .. } = self;
        write!(f, "{} (UID {uid}, version {version}{flaw})", name(self.key))
    }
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
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Token {
    pub(super) version: Version,
    pub(super) from: u8,
}

pub(super) fn visit_byte(series: Series, byte: &mut u8, visitor: &mut dyn Visitor) {
    let mut number = u64::from(*byte);
    visitor.number(series, &mut number);
    *byte = number as u8;
}

impl Visit for Object {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        visit_byte(Series::Uid, &mut self.uid, visitor);
        visit_byte(Series::Version, &mut self.version, visitor);
    }
}

impl Visit for Contents {
    fn visit(&mut self, _: &mut dyn Visitor) {}
}

impl Visit for Token {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.version.visit(visitor);
    }
}

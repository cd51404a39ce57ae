//! Delivers watch events, each with its faults.

use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc::UnboundedSender;

use super::points::Arrival;
use super::time::Deed;
use super::{Run, Stop};
use crate::apiserver::{Event, EventKind, Request, Watch};
use crate::simulation::fault::Fault;
use crate::simulation::story;

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) struct StreamId(u64);

pub(super) struct Stream {
    id: StreamId,
    pub(super) who: usize,
    resource: String,
    watch: Watch,
    next: Option<Event>,
    lines: UnboundedSender<Bytes>,
    pub(super) closes_at: Option<Duration>,
    is_held: bool,
}

impl Run<'_> {
    pub(super) fn open(
        &mut self,
        who: usize,
        request: &Request,
        mut watch: Watch,
        lines: UnboundedSender<Bytes>,
    ) {
        let forgotten = self.actors[who].forgotten.get(&request.resource);
        if forgotten.is_some_and(|revision| watch.resumes_before(*revision)) {
            _ = lines.send(watch.expire());
            return;
        }
        self.streams.push(Stream {
            id: StreamId(self.pace.steps),
            who,
            resource: request.resource.clone(),
            watch,
            next: None,
            lines,
            closes_at: (request.timeout()).and_then(|timeout| self.now.checked_add(timeout)),
            is_held: false,
        });
    }

    pub(super) fn deliver(&mut self) -> Result<bool, Stop> {
        self.streams.retain(|stream| !stream.lines.is_closed());
        for stream in self
            .streams
            .iter_mut()
            .filter(|stream| stream.next.is_none())
        {
            stream.next = stream.watch.next(&self.core);
        }
        let is_over = |stream: &Stream| {
            stream.closes_at.is_some_and(|time| time <= self.now)
                || (stream.next.is_none() && stream.watch.has_ended(&self.core))
        };
        if let Some(place) = self.streams.iter().position(is_over) {
            let who = self.streams.remove(place).who;
            self.step(who)?;
            return Ok(true);
        }
        let rank = |(place, stream): (usize, &Stream)| {
            let event = stream.next.as_ref().filter(|_| !stream.is_held)?;
            let past = self.actors[stream.who].past;
            let is_shown = event.initial || past.is_none_or(|past| event.revision <= past);
            is_shown.then_some((event.revision, stream.who, place))
        };
        let Some((_, who, place)) = self.streams.iter().enumerate().filter_map(rank).min() else {
            return Ok(false);
        };
        if self.actors[who].meets_faults && self.meets_fault(place)? {
            return Ok(true);
        }
        let stream = &mut self.streams[place];
        _ = stream
            .next
            .take()
            .map(|event| stream.lines.send(event.line));
        self.step(who)?;
        Ok(true)
    }

    fn meets_fault(&mut self, place: usize) -> Result<bool, Stop> {
        let Stream {
            id: stream,
            who,
            ref resource,
            ref next,
            ..
        } = self.streams[place];
        let Some((event, id)) = (next.as_ref().filter(|event| !event.initial))
            .and_then(|event| Some((event, event.id.as_ref()?)))
        else {
            return Ok(false);
        };
        let verb = match event.kind {
            EventKind::Added => "created",
            EventKind::Deleted => "deleted",
            _ => "changed",
        };
        let twin = (self.streams[..place].iter())
            .filter(|other| other.who == who && other.resource == *resource)
            .count();
        let version = (self.history).partition_point(|(revision, _)| *revision <= event.revision);
        // An Event's name holds the time.
        let name = if id.kind() == "Event" { "" } else { id.name() };
        let steady = (
            who,
            twin,
            verb,
            resource,
            self.ledger.steady_name(id.kind(), name),
        );
        let arrival = (self.points).arrive((&steady, id.namespace(), name, version), &steady)?;
        if arrival == Arrival::Repeat {
            return Ok(false);
        }
        let (watch, news) = (format!("watch on {resource}"), format!("{id} was {verb}"));
        self.actors[who].points += 1;
        let name = self.actors[who].name;
        let Arrival::Struck(fault) = arrival else {
            self.points.offer(Fault::Hold);
            self.points.offer(Fault::Gap);
            self.offer_haste(Fault::HoldAcross);
            self.offer_haste(Fault::GapAcross);
            self.say(name, format!("hears that {news}"), true);
            return Ok(false);
        };
        self.streams[place].is_held = true;
        let delay = self.simulation.delay;
        let (what, end) = match fault {
            Fault::Hold => (
                format!("stalls for {}", story::duration(delay)),
                Deed::Release(stream),
            ),
            Fault::HoldAcross => (
                "stalls while the user goes on".into(),
                Deed::Release(stream),
            ),
            Fault::Gap => ("breaks".into(), Deed::Expire(stream)),
            Fault::GapAcross => ("breaks while the user goes on".into(), Deed::Expire(stream)),
            _ => return Err(Stop::Diverged),
        };
        self.strike(format!(
            "{name}'s {watch} {what}, before it shows that {news}"
        ));
        match fault {
            Fault::Hold => self.put_off(delay, end),
            Fault::Gap => self.agenda.push((self.when_quiet(), end)),
            _ => (self.agenda).push((self.when_quiet(), Deed::HurryThen(Box::new(end)))),
        }
        Ok(true)
    }

    pub(super) fn release(&mut self, id: StreamId) {
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.id == id) {
            stream.is_held = false;
            let (who, what) = (
                stream.who,
                format!("'s watch on {} catches up", stream.resource),
            );
            self.say(self.actors[who].name, what, false);
        }
    }

    pub(super) fn expire(&mut self, id: StreamId) -> Result<(), Stop> {
        let Some(place) = self.streams.iter().position(|stream| stream.id == id) else {
            return Ok(());
        };
        let Stream {
            who,
            resource,
            mut watch,
            next,
            lines,
            ..
        } = self.streams.remove(place);
        _ = lines.send(watch.expire());
        drop(lines);
        let missed = next.map(|event| (resource.clone(), event.revision));
        self.actors[who].forgotten.extend(missed);
        let what = format!("'s watch on {resource} ends with 410 Gone, so it has to list again");
        self.say(self.actors[who].name, what, false);
        self.step(who)
    }
}

//! The user's steps, and the checks between and after them.

use super::actors::USER;
use super::points::Arrival;
use super::time::REAL_WORK;
use super::{Manner, Record, Run, Stop};
use crate::simulation::checks::{Breach, Moment};
use crate::simulation::fault::Fault;
use crate::simulation::ledger::{Change, is_dying};
use crate::simulation::snapshot::{Difference, Snapshot};
use crate::simulation::story::{self, MOST_FACTS};
use crate::simulation::{Cluster, DefaultCheck};

impl Run<'_> {
    /// Judges the state, and lets the user or a fault go on. It tells whether the run is over.
    pub(super) fn rest(&mut self) -> Result<bool, Stop> {
        let is_new = !self.pace.is_judged;
        self.script.is_hasty = false;
        self.pace.is_judged = true;
        let is_last = self.script.settling.is_empty();
        if is_new {
            self.say("everything", "comes to rest", false);
        }
        self.judge(is_last)?;
        if is_last && !is_new {
            return Ok(true);
        }
        match self.points.arrive(("rest", self.script.step), "rest")? {
            Arrival::Struck(fault) => {
                self.strike_at_rest(fault)?;
                return Ok(false);
            }
            Arrival::Calm => self.offer_at_rest(),
            Arrival::Repeat => {}
        }
        self.next_step()?;
        Ok(is_last)
    }

    fn offer_at_rest(&mut self) {
        for who in 0..self.actors.len() {
            if self.actors[who].meets_faults && self.actors[who].process.is_some() {
                self.points.offer(Fault::Restart(who));
                self.offer_rewinds(who);
                if self.actors[who].member != self.actors[who - 1].member {
                    self.offer_haste(Fault::Down(who));
                }
            }
        }
    }

    fn strike_at_rest(&mut self, fault: Fault) -> Result<(), Stop> {
        let (Fault::Restart(who) | Fault::Down(who) | Fault::Rewind(who, _)) = fault else {
            return Err(Stop::Diverged);
        };
        let actor = self.actors.get(who).filter(|actor| actor.meets_faults);
        let (name, member) = actor.map(|a| (a.name, a.member)).ok_or(Stop::Diverged)?;
        self.crash(who);
        match fault {
            Fault::Rewind(_, change) => {
                self.say(name, "is stopped", false);
                self.rewind(who, change)?;
            }
            Fault::Down(_) => {
                for replica in who..self.actors.len() {
                    if self.actors[replica].member == member {
                        self.crash(replica);
                    }
                }
                let name = member.map_or(name, |place| self.simulation.members[place].name);
                self.strike(format!("{name} is down while the user goes on"));
                self.next_step()?;
            }
            _ => self.strike(format!("{name} crashes")),
        }
        Ok(())
    }

    /// Offers a fault that goes with the user's next step, if that writes anything.
    pub(super) fn offer_haste(&mut self, fault: Fault) {
        let next = (self.stage.reference.as_ref())
            .and_then(|reference| reference.answers.get(self.script.step + 1));
        if !self.script.settling.is_empty() && next.is_some_and(|writes| !writes.is_empty()) {
            self.points.offer(fault);
        }
    }

    /// The user takes the whole next step, now.
    pub(super) fn hurry(&mut self) -> Result<(), Stop> {
        self.script.is_hasty = true;
        self.next_step()?;
        while self.serve_user()? {
            self.check_pace()?;
        }
        Ok(())
    }

    fn next_step(&mut self) -> Result<(), Stop> {
        if self.script.settling.is_empty() {
            return Ok(());
        }
        self.script.step += 1;
        self.record.answers.push(Vec::new());
        self.points.forget();
        for release in self.script.settling.drain(..) {
            _ = release.send(());
        }
        let was_judged = self.pace.is_judged;
        self.disturb();
        self.step(USER)?;
        // A script that ends with `settle` needs no second wait.
        let has_acted = !self.record.answers[self.script.step].is_empty();
        self.pace.is_judged = was_judged && self.script.is_over && !has_acted;
        Ok(())
    }

    /// A step that was taken out of turn counts only if it did what it does in its turn.
    pub(super) fn check_haste(&self) -> Result<(), Stop> {
        let step = self.script.step;
        let differs =
            |reference: &Record| reference.answers.get(step) != self.record.answers.get(step);
        match self.script.is_hasty && self.user_waits() && self.stage.reference.iter().any(differs)
        {
            true => Err(Stop::Void),
            false => Ok(()),
        }
    }

    fn judge(&mut self, is_last: bool) -> Result<(), Stop> {
        self.host.systems.iter().for_each(|system| system.touch());
        self.record_entries(Some(super::Author::ControlPlane("time")))?;
        if is_last {
            self.unknown_kind().map_or(Ok(()), Err)?;
            self.check_reconciles_end()?;
            self.check_did_something()?;
        }
        self.check_deletions_end(is_last)?;
        self.check_own(Moment::AtRest)?;
        if is_last {
            self.check_own(Moment::AtEnd)?;
        }
        let snapshot = self.ledger.snapshot();
        match &self.stage.reference {
            Some(reference) if is_last => self.compare(&snapshot, reference.rests.last()),
            // A script that loops until it sees something may take other steps after a fault.
            Some(reference) if self.script.step + 1 >= reference.rests.len() => Ok(()),
            Some(reference) => self.compare(&snapshot, reference.rests.get(self.script.step)),
            None => {
                self.record.rests.push(snapshot);
                self.record.deletes.push(self.deletes.clone());
                Ok(())
            }
        }
    }

    fn compare(&self, snapshot: &Snapshot, reference: Option<&Snapshot>) -> Result<(), Stop> {
        let check = DefaultCheck::EndsTheSame;
        let Some(reference) = reference.filter(|_| self.simulation.wants(check)) else {
            return Ok(());
        };
        let differences = snapshot.differences(reference, &self.stage.varying);
        let Some((alias, first)) = differences.first() else {
            return Ok(());
        };
        let kind = &alias.kind;
        let mut breach = Breach::of(check.rule()).symptom(match first {
            Difference::Missing { .. } => format!("{kind} missing"),
            Difference::Extra { .. } => format!("{kind} extra"),
            Difference::Field { path, .. } => format!("{kind}: {path}"),
        });
        for (alias, difference) in differences.iter().take(MOST_FACTS) {
            breach = breach.fact(story::difference(alias, difference));
        }
        if let more @ 1.. = differences.len().saturating_sub(MOST_FACTS) {
            breach = breach.fact(format!("and {more} more"));
        }
        if let Difference::Field {
            path,
            found,
            expected,
            ..
        } = first
        {
            breach.may_be_chance = found.and(*expected).is_some();
            breach = breach.advise(format!(
                "If that field may depend on the order of events, add `.ignore({kind:?}, {path:?})`."
            ));
        }
        Err(self.with_horizon(breach).into())
    }

    fn with_horizon(&self, breach: Breach) -> Breach {
        let horizon = story::duration(self.simulation.horizon);
        breach.advise(format!(
            "Nothing changed for {horizon}. If a retry comes later than that, raise `.horizon(..)`."
        ))
    }

    pub(super) fn check_delete(&mut self, change: &Change) -> Result<(), Stop> {
        let check = DefaultCheck::DeletesNoMore;
        let alias = self.ledger.alias(change.life);
        let deletes = self.deletes.entry(alias.clone()).or_default();
        *deletes += 1;
        let Some((rest, allowed)) = (self.stage.reference.as_ref())
            .filter(|_| self.simulation.wants(check))
            .and_then(|record| {
                record
                    .rests
                    .iter()
                    .zip(&record.deletes)
                    .nth(self.script.step)
            })
        else {
            return Ok(());
        };
        let standing = || {
            (self.ledger.living())
                .filter(|(life, object)| self.ledger.alias(*life) == alias && !is_dying(object))
                .count()
        };
        let is_extra = *deletes > allowed.get(alias).copied().unwrap_or(0);
        if !is_extra || standing() >= rest.items(alias).len() {
            return Ok(());
        }
        let title = self.ledger.title(change.life);
        let fact = format!("{title} has been deleted, and with no fault it stays");
        Err(Breach::of(check.rule())
            .symptom(&alias.kind)
            .fact(fact)
            .into())
    }

    /// Before the end, a finalizer may rightly wait for what the user does next.
    fn check_deletions_end(&self, is_last: bool) -> Result<(), Stop> {
        let check = DefaultCheck::DeletionFinishes;
        let rest = (self.stage.reference.as_ref()).and_then(|r| r.rests.get(self.script.step));
        let should_be_gone = |life| {
            is_last || rest.is_some_and(|rest| rest.items(self.ledger.alias(life)).is_empty())
        };
        let dying = (self.ledger.living())
            .filter(|(life, object)| is_dying(object) && should_be_gone(*life));
        let mut breach = Breach::of(check.rule());
        for (life, object) in dying.take(MOST_FACTS) {
            let (title, finalizers) = (self.ledger.title(life), &object["metadata"]["finalizers"]);
            breach = breach.fact(format!(
                "{title} still waits for the finalizers {finalizers}"
            ));
        }
        match breach.facts.is_empty() || !self.simulation.wants(check) {
            true => Ok(()),
            false => Err(self.with_horizon(breach).into()),
        }
    }

    fn check_did_something(&self) -> Result<(), Stop> {
        let check = DefaultCheck::DidSomething;
        if self.did_something || !self.points.struck().is_empty() || !self.simulation.wants(check) {
            return Ok(());
        }
        let breach = Breach::of(check.rule()).advise(
            "Either no reconcile ran, or each one failed; the replay shows the controller's logs. If \
             it is meant only to read, add `.without(DefaultCheck::DidSomething)`.",
        );
        Err(breach.into())
    }

    fn check_reconciles_end(&self) -> Result<(), Stop> {
        let check = DefaultCheck::FinishesItsWork;
        if let Manner::Probing(reconciles) = self.manner
            && let Some((began, object)) = reconciles.oldest()
            && self.wall_clock().since(began) > self.simulation.horizon / 2
            && self.simulation.wants(check)
        {
            let breach = Breach::of(check.rule())
                .fact(format!("the reconcile of {object} has never returned"))
                .advise("If it waits for a kubelet or another operator, add a `.stand_in(..)`.")
                .advise(REAL_WORK);
            return Err(breach.into());
        }
        Ok(())
    }

    pub(super) fn check_always(&mut self) -> Result<(), Stop> {
        self.check_own(Moment::Always)
    }

    fn check_own(&mut self, moment: Moment) -> Result<(), Stop> {
        let Some(user) = &mut self.actors[USER].process else {
            return Ok(());
        };
        for check in (self.simulation.checks.iter()).filter(|check| check.moment == moment) {
            let verdict = user.enter(|| (check.judge)(&Cluster(&self.core)));
            if let Err(fact) = verdict.unwrap_or_else(|panic| Err(format!("the check {panic}"))) {
                let breach = Breach::of(check.rule).fact(fact);
                return Err(match moment {
                    Moment::Always => breach.into(),
                    _ => self.with_horizon(breach).into(),
                });
            }
        }
        Ok(())
    }
}

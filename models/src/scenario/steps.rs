/// One of the ways in which a server can answer a request. The scenario gives it a meaning.
pub type Way = u8;

/// Whether a step has to happen, and which budget it spends.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Cost<Duty> {
    Fair(Duty),
    Free,
    Fault,
    User,
}

/// Collects what can happen in one state.
#[derive(Debug)]
pub struct Steps<T> {
    pub(crate) offered: smallvec::SmallVec<[(T, Cost<T>); 8]>,
    faults_left: bool,
    user_actions_left: bool,
}

impl<T: Clone> Steps<T> {
    pub(crate) fn new(faults_left: bool, user_actions_left: bool) -> Self {
        Self {
            offered: smallvec::SmallVec::new(),
            faults_left,
            user_actions_left,
        }
    }

    /// A step of the protocol: if it stays possible, it is taken.
    pub fn fair(&mut self, step: T) {
        self.fair_as(step.clone(), step);
    }

    /// One of several alternatives that share a `duty`: if any stays possible, one is taken.
    pub fn fair_as(&mut self, duty: T, step: T) {
        self.offered.push((step, Cost::Fair(duty)));
    }

    /// A step that may happen any number of times, or never.
    pub fn free(&mut self, step: T) {
        self.offered.push((step, Cost::Free));
    }

    /// A step that spends one of the faults.
    pub fn fault(&mut self, step: T) {
        if self.faults_left {
            self.offered.push((step, Cost::Fault));
        }
    }

    /// A step that spends one of the user actions.
    pub fn user(&mut self, step: T) {
        if self.user_actions_left {
            self.offered.push((step, Cost::User));
        }
    }
}

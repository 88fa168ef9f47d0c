//! A row of a family's table: the commands to make, and how to judge their replies.

use crate::differential::compare::Compare;
use crate::differential::follow_ups::FollowUp;

pub struct Family {
    pub name: &'static str,
    pub templates: &'static [Template],
}

/// How a step's commands are sent, and its replies read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// In a pipeline, with a reply to each.
    Plain,
    /// In a pipeline, with any number of replies and messages, which are compared as one array.
    WithMessages,
    /// One by one, and some on connections of their own.
    WithWaiters,
}

#[derive(Clone, Copy)]
pub struct Template {
    /// In the notation of `grammar.rs`.
    pub text: &'static str,
    pub compare: Compare,
    pub weight: u32,
    /// Whether an argument may now and then be dropped, added or replaced.
    pub may_garble: bool,
    pub always_refused: bool,
    pub opens_pipeline: bool,
    pub may_nest: bool,
    pub delivery: Delivery,
    pub unanswered: usize,
    pub follow_up: Option<FollowUp>,
}

/// A template whose replies are compared in the given way.
pub const fn compared(compare: Compare, text: &'static str) -> Template {
    Template {
        text,
        compare,
        weight: 12,
        may_garble: true,
        always_refused: false,
        opens_pipeline: false,
        may_nest: true,
        delivery: Delivery::Plain,
        unanswered: 0,
        follow_up: None,
    }
}

pub const fn exact(text: &'static str) -> Template {
    compared(Compare::Exact, text)
}

impl Template {
    pub const fn often(self) -> Self {
        Self { weight: 48, ..self }
    }

    pub const fn seldom(self) -> Self {
        Self { weight: 3, ..self }
    }

    /// For commands that undo the state which others have built.
    pub const fn rarely(self) -> Self {
        Self { weight: 1, ..self }
    }

    /// For a command that would mean something else with an argument cut off. Templates of several
    /// commands are always left intact.
    pub const fn intact(self) -> Self {
        Self {
            may_garble: false,
            ..self
        }
    }

    /// Declares that only errors are expected. Otherwise that is taken for a slip in the template.
    pub const fn refused(self) -> Self {
        Self {
            always_refused: true,
            ..self
        }
    }

    /// Sent only when no earlier reply is outstanding.
    pub const fn first_in_pipeline(self) -> Self {
        Self {
            opens_pipeline: true,
            ..self.unnested()
        }
    }

    /// Never drawn for `<other>`, and so never queued in a transaction. That goes for any change
    /// of a directive that commands obey, which here takes effect only after the transaction.
    pub const fn unnested(self) -> Self {
        Self {
            may_nest: false,
            ..self
        }
    }

    pub const fn with_messages(self) -> Self {
        Self {
            delivery: Delivery::WithMessages,
            ..self.unnested()
        }
    }

    pub const fn with_waiters(self) -> Self {
        Self {
            delivery: Delivery::WithWaiters,
            ..self.first_in_pipeline()
        }
    }

    /// Whether the servers may be out of step until more has been done than reading the replies.
    pub fn ends_pipeline(&self) -> bool {
        self.follow_up.is_some() || self.delivery == Delivery::WithWaiters
    }

    /// The first `commands` get no reply.
    pub const fn unanswered(self, commands: usize) -> Self {
        Self {
            unanswered: commands,
            ..self.unnested()
        }
    }

    /// Ends the pipeline here and, unless the last reply was an error, runs `follow_up` on it.
    pub const fn then(self, follow_up: FollowUp) -> Self {
        Self {
            follow_up: Some(follow_up),
            ..self.unnested()
        }
    }
}

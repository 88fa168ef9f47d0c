//! A row of a family's table: the commands to make, and how to judge their replies.

use crate::compare::Compare;
use crate::follow_ups::FollowUp;

pub struct Family {
    pub name: &'static str,
    pub templates: &'static [Template],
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
            ..self
        }
    }

    /// The first `commands` get no reply.
    pub const fn unanswered(self, commands: usize) -> Self {
        Self {
            unanswered: commands,
            ..self
        }
    }

    /// Ends the pipeline here and, unless the last reply was an error, runs `follow_up` on it.
    pub const fn then(self, follow_up: FollowUp) -> Self {
        Self {
            follow_up: Some(follow_up),
            ..self
        }
    }
}

//! What the model lets a server refuse or evict, and when it may change nothing.

use support::Value;

use super::Model;
use crate::simulation::servers::coverage::Event;

impl Model {
    /// The reply that the server gave, if that is a refusal for which it has had cause.
    pub(super) fn refusal(&self, reply: Option<&Value>) -> Option<Value> {
        let Value::Error(text) = reply? else {
            return None;
        };
        let has_cause = (text.contains("MISCONF") && self.conditions.has_disk_failed)
            || (text.contains("OOM ") && self.conditions.policy.is_some())
            || (text.contains("READONLY") && self.may_be_replica());
        reply.filter(|_| has_cause).cloned()
    }

    pub(super) fn may_be_replica(&self) -> bool {
        self.conditions
            .demotion_asked_at
            .is_some_and(|at| at < self.ended_at)
    }

    pub(super) fn check_may_change(&self, what: &str) {
        let conditions = &self.conditions;
        let tick = self.ended_at;
        let is_paused = conditions.pauses.iter().any(|pause| pause.contains(&tick));
        assert!(!is_paused, "{what} landed during a pause, by tick {tick}");
        let is_demoted = conditions.demoted_at.is_some_and(|at| at < tick);
        assert!(
            !is_demoted,
            "{what} landed after a demotion, by tick {tick}"
        );
    }

    pub(super) fn evict(&mut self, db: usize, key: &str) {
        self.check_may_change("an eviction");
        let policy = self
            .conditions
            .policy
            .expect("only a server with a limit evicts");
        if let Some(deadline) = self.databases[db].evict(key) {
            let is_allowed = deadline.is_some() || policy.starts_with("allkeys");
            assert!(is_allowed, "{policy} evicted {key}, which has no deadline");
            Event::Eviction.note();
        }
        self.follow_up();
    }
}

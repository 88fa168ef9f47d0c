//! Counts the rare events that the checks depend on, so that no check passes for want of its case.

use std::cell::RefCell;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Eviction,
    /// The same connection had commands before it and after it in the turn.
    EvictionWithinPipeline,
    EvictionOwedInPause,
    PromotionAfterCrash,
    PromotionAndDemotion,
    Failover,
    /// The heir had yet to rewrite its AOF after a full sync.
    PromotionBeforeRewrite,
    HeirVouchedForByWait,
    /// The heir lacked some of the old primary's writes.
    HeirBehind,
    BlockedClientDismissed,
    FieldExpired,
    FieldDeadlineInSnapshot,
    FieldHiddenOnReplica,
    HeldClientLeft,
    /// A turn of the primary's was under way when CLIENT PAUSE was sent.
    PauseDuringTurn,
    /// A worker committed a turn while an earlier one of its own was parked.
    TurnOvertaken,
    EarlyRelease,
    Stall,
    ParallelScript,
    DictionaryTrained,
    DictionaryChangedUnderSnapshot,
    /// Each of these came while invalidated keys were still being removed.
    CrashInMidWalk,
    SnapshotInMidWalk,
    ReplicaReadInMidWalk,
    StaleValueKept,
}

const EVENTS: [Event; 25] = [
    Event::Eviction,
    Event::EvictionWithinPipeline,
    Event::EvictionOwedInPause,
    Event::PromotionAfterCrash,
    Event::PromotionAndDemotion,
    Event::Failover,
    Event::PromotionBeforeRewrite,
    Event::HeirVouchedForByWait,
    Event::HeirBehind,
    Event::BlockedClientDismissed,
    Event::FieldExpired,
    Event::FieldDeadlineInSnapshot,
    Event::FieldHiddenOnReplica,
    Event::HeldClientLeft,
    Event::PauseDuringTurn,
    Event::TurnOvertaken,
    Event::EarlyRelease,
    Event::Stall,
    Event::ParallelScript,
    Event::DictionaryTrained,
    Event::DictionaryChangedUnderSnapshot,
    Event::CrashInMidWalk,
    Event::SnapshotInMidWalk,
    Event::ReplicaReadInMidWalk,
    Event::StaleValueKept,
];

thread_local! {
    static COUNTS: RefCell<[usize; EVENTS.len()]> = RefCell::default();
}

impl Event {
    pub fn note(self) {
        self.add(true);
    }

    pub fn add(self, count: impl Into<usize>) {
        COUNTS.with_borrow_mut(|counts| counts[self as usize] += count.into());
    }
}

/// How often each has happened in the runs of this thread.
pub fn counts() -> [(Event, usize); EVENTS.len()] {
    COUNTS.with_borrow(|counts| EVENTS.map(|event| (event, counts[event as usize])))
}

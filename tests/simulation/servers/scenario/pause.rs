//! A pause of the primary, during which clients go on sending, and some hang up.

use support::Value;

use super::Scenario;
use crate::simulation::servers::coverage::Event;
use crate::simulation::servers::fibers::{below, one_in, pick, sleep, tick, wait_until};

impl Scenario {
    /// The model checks that nothing changes meanwhile, and that a client runs nothing after it has left.
    pub(super) fn pause(&mut self) {
        if self.nodes[self.primary].may_stop.get() {
            return;
        }
        self.send_burst();
        let primary = &self.nodes[self.primary];
        let kind = pick(["WRITE", "WRITE", "ALL"]);
        let connected = primary
            .crew
            .record
            .borrow()
            .transcripts
            .iter()
            .filter(|it| it.left_at.is_none())
            .count();
        Event::PauseDuringTurn.add(primary.crew.unfinished.get() > connected);
        // Only its lifting ends it.
        assert_eq!(
            primary.demand(&["CLIENT", "PAUSE", "1000000", kind]),
            Value::ok()
        );
        let from = tick();
        if kind == "WRITE" && one_in(2) {
            primary.limit_memory(Some(-200));
        }
        self.send_burst();
        sleep(below(3000));
        self.hang_up_some();

        let primary = &self.nodes[self.primary];
        let server = &primary.engine().server;
        let eviction = server.config.current().data.eviction;
        Event::EvictionOwedInPause.add(eviction.headroom(&server.stats).debt() > 0);
        primary
            .crew
            .record
            .borrow_mut()
            .conditions
            .pauses
            .push(from..tick());
        match kind {
            "WRITE" => assert_eq!(primary.demand(&["CLIENT", "UNPAUSE"]), Value::ok()),
            // CLIENT UNPAUSE would be held too.
            _ => server.clients.pause.end(),
        }
    }

    /// Returns once the server has let go of them, which it must do without running what it holds.
    fn hang_up_some(&mut self) {
        let record = &self.nodes[self.primary].crew.record;
        for client in &mut self.clients {
            if let Some((end, index)) = client.take_if(|_| one_in(2)) {
                drop(end);
                wait_until("a client that hung up in a pause has gone", || {
                    record.borrow().transcripts[index].left_at.is_some()
                });
            }
        }
    }
}

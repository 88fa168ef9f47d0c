//! How often a Sentinel does things, and how long it waits. SENTINEL DEBUG changes them.

use crate::config::sentinel::GroupOptions;
use crate::primitives::time::Millis;

#[derive(Clone, Copy)]
pub struct Periods {
    pub info: Millis,
    pub ping: Millis,
    pub ask: Millis,
    pub hello: Millis,
    pub default_down_after: Millis,
    pub default_failover_timeout: Millis,
    pub tilt_trigger: Millis,
    pub tilt: Millis,
    pub repoint_timeout: Millis,
    /// A link that is younger than this is not closed for being silent.
    pub least_link_life: Millis,
    pub election_timeout: Millis,
    pub script_timeout: Millis,
    pub script_retry: Millis,
}

impl Default for Periods {
    fn default() -> Self {
        let defaults = GroupOptions::default();
        Self {
            info: 10_000,
            ping: 1000,
            ask: 1000,
            hello: 2000,
            default_down_after: defaults.down_after,
            default_failover_timeout: defaults.failover_timeout,
            tilt_trigger: 2000,
            tilt: 30_000,
            repoint_timeout: 10_000,
            least_link_life: 15_000,
            election_timeout: 10_000,
            script_timeout: 60_000,
            script_retry: 30_000,
        }
    }
}

impl Periods {
    pub fn by_name(&mut self) -> [(&'static str, &mut Millis); 13] {
        [
            ("INFO-PERIOD", &mut self.info),
            ("PING-PERIOD", &mut self.ping),
            ("ASK-PERIOD", &mut self.ask),
            ("PUBLISH-PERIOD", &mut self.hello),
            ("DEFAULT-DOWN-AFTER", &mut self.default_down_after),
            (
                "DEFAULT-FAILOVER-TIMEOUT",
                &mut self.default_failover_timeout,
            ),
            ("TILT-TRIGGER", &mut self.tilt_trigger),
            ("TILT-PERIOD", &mut self.tilt),
            ("SLAVE-RECONF-TIMEOUT", &mut self.repoint_timeout),
            ("MIN-LINK-RECONNECT-PERIOD", &mut self.least_link_life),
            ("ELECTION-TIMEOUT", &mut self.election_timeout),
            ("SCRIPT-MAX-RUNTIME", &mut self.script_timeout),
            ("SCRIPT-RETRY-DELAY", &mut self.script_retry),
        ]
    }
}

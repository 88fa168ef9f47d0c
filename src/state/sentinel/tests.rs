//! One Sentinel, told by hand what happens. `tests/simulation` has several, on a network.

use super::*;
use crate::config::sentinel::{GroupOptions, GroupState};

struct Bench {
    sentinel: Sentinel,
    now: Millis,
    outputs: Vec<SentinelOutput>,
}

impl Bench {
    fn new(adjust: impl FnOnce(&mut GroupOptions)) -> Self {
        let mut state = SentinelState {
            id: "a".repeat(40),
            ..SentinelState::default()
        };
        state.options.resolves_names = true;
        let primary = HostPort::parse(b"10.0.0.1", b"1").unwrap();
        let mut group = GroupState::new(primary, GroupOptions::default());
        adjust(&mut group.options);
        state.groups.insert("m".into(), group);
        let process_info = ProcessInfo {
            port: 26379,
            password: Vec::new(),
            log_level: Vec::new(),
            is_log_level: |_| true,
            is_executable: |_| true,
            seed: 1,
        };
        let mut sentinel = Sentinel::new(state, process_info, 0);
        Self {
            outputs: sentinel.advance(0),
            sentinel,
            now: 0,
        }
    }

    fn give(&mut self, input: Input) {
        self.sentinel.handle(self.now, input);
        self.outputs.extend(self.sentinel.advance(self.now));
    }

    fn wait(&mut self, millis: Millis) {
        for _ in 0..millis / TICK {
            self.now += TICK;
            self.outputs.extend(self.sentinel.advance(self.now));
        }
    }

    fn ask(&mut self, line: &str) -> Option<Value> {
        self.give(Input::Command(0, line.split(' ').map(Vec::from).collect()));
        self.answer()
    }

    fn answer(&mut self) -> Option<Value> {
        match self
            .take(|output| matches!(output, SentinelOutput::Answer(..)))
            .pop()?
        {
            SentinelOutput::Answer(_, value) => Some(value),
            _ => None,
        }
    }

    fn take(&mut self, is_wanted: impl Fn(&SentinelOutput) -> bool) -> Vec<SentinelOutput> {
        self.outputs
            .extract_if(.., |output| is_wanted(output))
            .collect()
    }

    /// How many there have been since the last call.
    fn events(&mut self, wanted: &str) -> usize {
        self.take(|output| matches!(output, SentinelOutput::Event(_, name, _) if *name == wanted))
            .len()
    }

    fn runs(&mut self) -> usize {
        self.take(|output| matches!(output, SentinelOutput::RunScript(..)))
            .len()
    }

    /// Plays every server for a while, and gives the names of the commands that they get.
    fn serve(&mut self, millis: Millis, pong: &Value, info: impl Fn(LinkId) -> String) -> Words {
        let mut names = Vec::new();
        for _ in 0..millis / TICK {
            self.wait(TICK);
            for output in self.take(|output| {
                matches!(
                    output,
                    SentinelOutput::Connect(..) | SentinelOutput::Send(..)
                )
            }) {
                match output {
                    SentinelOutput::Connect(link, _) => {
                        self.give(Input::Connected(link, [10, 0, 0, 9].into()))
                    }
                    SentinelOutput::Send(link, mut words) => {
                        let reply = match &*words[0] {
                            b"PING" => pong.clone(),
                            _ => Value::text(info(link)),
                        };
                        self.give(Input::Received(link, reply));
                        names.push(words.remove(0));
                    }
                    _ => {}
                }
            }
        }
        names
    }
}

fn pong() -> Value {
    Value::Status("PONG".into())
}

fn primary_info(run_id: &str) -> String {
    format!("run_id:{run_id}\r\nrole:master\r\n")
}

fn vote_request(candidate: &str, epoch: u64) -> String {
    format!(
        "sentinel is-master-down-by-addr 10.0.0.1 1 {epoch} {}",
        candidate.repeat(40)
    )
}

#[test]
fn a_vote_is_withheld_until_it_is_saved_and_is_never_changed() {
    let mut bench = Bench::new(|_| {});
    assert_eq!(bench.ask(&vote_request("b", 7)), None);
    bench.give(Input::Persisted(false));
    assert!(matches!(bench.answer(), Some(Value::Error(_))));
    assert!(bench.sentinel.overview().is_file_failing);
    assert_eq!(
        bench.ask("sentinel myid"),
        Some(Value::text("a".repeat(40)))
    );

    assert_eq!(bench.ask(&vote_request("c", 7)), None);
    bench.give(Input::Persisted(true));
    let vote = vec![Value::Int(0), Value::text("b".repeat(40)), Value::Int(7)];
    assert_eq!(bench.answer(), Some(Value::Array(vote)));
}

#[test]
fn after_a_stall_nothing_is_judged_for_thirty_seconds() {
    let mut bench = Bench::new(|options| options.down_after = 1000);
    bench.now += 3000;
    bench.wait(29_000);
    assert_eq!((bench.events("+tilt"), bench.events("+sdown")), (1, 0));
    bench.wait(2000);
    assert_eq!((bench.events("-tilt"), bench.events("+sdown")), (1, 1));
}

#[test]
fn a_command_waits_for_its_name_while_others_are_answered() {
    let mut bench = Bench::new(|_| {});
    assert_eq!(bench.ask("sentinel monitor n db.test 2 1"), None);
    assert_eq!(
        bench.ask("sentinel get-master-addr-by-name n"),
        Some(Value::NullArray)
    );
    bench.give(Input::Resolved(
        "db.test".into(),
        vec![[10, 0, 0, 2].into()],
    ));
    bench.give(Input::Persisted(true));
    assert_eq!(bench.answer(), Some(Value::ok()));
    let address = Value::Array(vec![Value::text("10.0.0.2"), Value::text(2)]);
    assert_eq!(
        bench.ask("sentinel get-master-addr-by-name n"),
        Some(address)
    );

    assert_eq!(bench.ask("sentinel monitor o none.test 2 1"), None);
    bench.give(Input::Resolved("none.test".into(), Vec::new()));
    assert!(matches!(bench.answer(), Some(Value::Error(_))));
}

#[test]
fn a_restarted_primary_is_down_if_it_loads_for_too_long() {
    for (period, downs) in [(0, 0), (1000, 1)] {
        let mut bench = Bench::new(|options| options.reboot_down_after = period);
        bench.serve(500, &pong(), |_| primary_info("first"));
        bench.serve(5000, &Value::error("LOADING the dataset"), |_| {
            primary_info("second")
        });
        assert_eq!(
            (bench.events("+reboot"), bench.events("+sdown")),
            (1, downs)
        );
    }
}

#[test]
fn a_sentinel_is_counted_once_whichever_of_its_id_and_address_changes() {
    let mut bench = Bench::new(|_| {});
    for (host, id) in [(5, "b"), (6, "b"), (6, "c"), (7, "a")] {
        let hello = format!("10.0.0.{host},1,{},0,m,10.0.0.1,1,0", id.repeat(40));
        bench.ask(&format!("publish __sentinel__:hello {hello}"));
        assert_eq!(bench.sentinel.overview().groups[0].sentinels, 2);
    }
    let changes = ["+sentinel-address-switch", "+sentinel-invalid-addr"];
    assert_eq!(changes.map(|name| bench.events(name)), [1, 1]);
}

#[test]
fn scripts_are_bounded_in_number_time_and_attempts() {
    let scripted = |options: &mut GroupOptions| {
        options.notification_script = b"notify".into();
        options.down_after = u32::MAX.into();
    };
    let mut bench = Bench::new(scripted);
    for attempt in 0..10 {
        assert_eq!((bench.runs(), bench.events("-script-error")), (1, 0));
        bench.give(Input::ScriptEnded(1, Some(1)));
        bench.wait(30_000 << attempt);
    }
    assert_eq!((bench.runs(), bench.events("-script-error")), (0, 1));

    (0..300).for_each(|_| _ = bench.ask("sentinel set m quorum 1"));
    assert_eq!(
        (bench.runs(), bench.sentinel.overview().queued_scripts),
        (16, 256)
    );
    bench.wait(61_000);
    assert_eq!(
        bench
            .take(|output| matches!(output, SentinelOutput::KillScript(_)))
            .len(),
        16
    );
}

#[test]
fn a_second_primary_is_demoted_unless_it_is_the_first_at_another_address() {
    for (other, is_demoted) in [("second", true), ("first", false)] {
        let commands = Bench::new(|_| {}).serve(10_000, &pong(), |link| match link {
            1 => primary_info("first") + "slave0:ip=10.0.0.2,port=1\r\n",
            _ => primary_info(other),
        });
        assert_eq!(commands.contains(&b"SLAVEOF".to_vec()), is_demoted);
    }
}

//! Writes that go on in the background, for a replica to follow.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::{Client, Server, Value};

/// Writes whose effects depend on chance, the clock or several shards.
fn write_some(client: &mut Client, rng: &mut fastrand::Rng) {
    let a = rng.u8(..50);
    let b = rng.u8(..50);
    let lines = [
        format!("SELECT {}", a % 2),
        format!("SADD set:{a} {a} {b} x"),
        format!("SPOP set:{b}"),
        format!("XADD stream:{a} MAXLEN ~ 20 * f {b}"),
        format!("INCRBYFLOAT float:{a} 0.1"),
        format!("SET key:{a} {b} EX {}", 1000 + u32::from(b)),
        format!("HSETEX hash:{a} EX 5000 FIELDS 1 f{b} 1"),
        format!(
            "EVAL redis.call('INCRBY',ARGV[1],math.random(9))redis.call('RPUSH','log',1) 0 n:{a}"
        ),
        format!("HINCRBYFLOAT hash:{b} f{a} 0.1"),
        "MULTI".into(),
        format!("DECR from:{a}"),
        format!("INCR to:{b}"),
        "EXEC".into(),
    ];
    assert!(
        !client
            .pipeline(
                &lines
                    .each_ref()
                    .map(|line| line.split(' ').collect::<Vec<_>>())
            )
            .iter()
            .any(Value::is_error)
    );
}

/// Runs `work` while two clients write.
pub fn while_writing<T>(server: &Server, work: impl FnOnce() -> T) -> T {
    let is_done = &AtomicBool::new(false);
    thread::scope(|scope| {
        for seed in 0..2 {
            let mut client = server.client();
            let mut rng = fastrand::Rng::with_seed(seed);
            scope.spawn(move || {
                while !is_done.load(Relaxed) {
                    write_some(&mut client, &mut rng);
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

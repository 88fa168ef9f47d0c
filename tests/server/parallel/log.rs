//! A reply waits for the log only as far as its own shards' writes go.

use std::sync::Arc;
use std::task::Waker;

use shardine::engine::{JobPoster, Lanes, Logging, Poster};
use shardine::state::ServiceThread;
use support::{new_engine, new_session};

#[test]
fn a_read_waits_for_an_unlogged_write_to_its_shard_and_for_no_other() {
    let engine = new_engine(2, vec![Waker::noop().clone(); 2], 0);
    let mut control = JobPoster::new(Arc::clone(&engine), ServiceThread::Control, || 1);
    control.run_job_with_log(Logging::On, |_, _| (), |()| ());
    let key_on = |shard: usize| {
        let mut names = (0..).map(|number| format!("key:{number}"));
        let is_there =
            |name: &String| engine.router.key(name.as_bytes()).address.shard().index() == shard;
        names.find(is_there).unwrap()
    };
    let run = |poster: &mut Poster, command: String| {
        let mut session = new_session(&engine.server);
        session.input().extend(format!("{command}\r\n").bytes());
        _ = session.gather(poster, 1);
        poster.post(Lanes::Split, || 1);
        assert!(poster.help());
    };
    let [mut writer, mut reader] = [0, 1].map(|index| Poster::new(Arc::clone(&engine), index));
    run(&mut writer, format!("SET {} value", key_on(0)));

    run(&mut reader, format!("GET {}", key_on(1)));
    assert!(reader.commit());
    reader.clear();

    run(&mut reader, format!("GET {}", key_on(0)));
    assert!(!reader.commit());
    assert!(writer.commit() && reader.commit());
}

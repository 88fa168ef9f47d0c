//! Random users, against what must hold of every one.

use fastrand::Rng;

use super::*;
use crate::catalog::Args;
use crate::catalog::Registry;
use crate::resp::StoredRequests;
use crate::store::keyspace::Router;

const SELECTOR_RULES: &str = "allkeys ~* resetkeys ~a* ~ab ~?b %R~a* %W~a* %R~* %W~* %RW~[ab]* %w~ ~\\a* \
    allchannels resetchannels &a* &ab & allcommands nocommands +@all -@all +@read -@read +@write \
    -@WRITE +@slow -@fast +@connection -@dangerous +@bloom +get -get +SET -set +config -config \
    +config|get -config|get +select|0 +select|A -select +select +get|ab -replicaof +cluster|info";
const USER_RULES: &str = "on off nopass resetpass >one >two > <one clearselectors reset \
    skip-sanitize-payload sanitize-payload";
const CHANNELS: [NewChannels; 2] = [NewChannels::None, NewChannels::All];

fn pick(rng: &mut Rng, words: &'static str) -> &'static str {
    let words: Vec<_> = words.split_whitespace().collect();
    words[rng.usize(..words.len())]
}

fn with_line(user: User, line: &[u8], channels: NewChannels) -> Result<User, BadRule> {
    user.with_rules(line.split(|&byte| byte == b' '), channels)
}

fn user_of(rules: &str) -> User {
    let user = User::new(b"u", NewChannels::None);
    with_line(user, rules.as_bytes(), NewChannels::None).unwrap()
}

fn random_user(rng: &mut Rng) -> User {
    let channels = CHANNELS[rng.usize(..2)];
    let mut user = User::new(b"u", channels);
    for _ in 0..rng.usize(..20) {
        let rule = match rng.u8(..10) {
            0 => {
                let rules = [(); 3].map(|()| pick(rng, SELECTOR_RULES));
                format!("({})", rules.join(" "))
            }
            1 | 2 => pick(rng, USER_RULES).into(),
            _ => pick(rng, SELECTOR_RULES).into(),
        };
        user = with_line(user.clone(), rule.as_bytes(), channels).unwrap_or(user);
    }
    user
}

fn with_args<T>(words: &[&str], action: impl FnOnce(&Args) -> T) -> T {
    let mut request = StoredRequests::default();
    let router = Router::new(1, [0; 4]);
    words.iter().for_each(|word| request.push(word.as_bytes()));
    action(&Args::new(&request.bytes, &request.spans, &router))
}

fn may_run(user: &User, line: &str) -> bool {
    with_args(&line.split(' ').collect::<Vec<_>>(), |args| {
        let command = Registry::get().identify(args).unwrap();
        user.check_to_run(Default::default(), command, args).is_ok()
    })
}

#[test]
fn a_description_parses_back_to_the_same_user() {
    for seed in 0..2000 {
        let user = random_user(&mut Rng::with_seed(seed));
        let line = user.describe();
        for channels in CHANNELS {
            let rules = line.strip_prefix(b"user u ").unwrap();
            let read = with_line(User::new(b"u", channels), rules, channels).unwrap();
            assert!(read == user, "seed {seed}: {}", line.escape_ascii());
            assert_eq!(read.describe(), line, "seed {seed}");
        }
    }
}

#[test]
fn the_shortcuts_allow_nothing_that_the_full_check_refuses() {
    let mut allowed = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let user = random_user(rng);
        for command in Registry::get().all() {
            let len = command.arity.unsigned_abs() as usize + rng.usize(..3);
            let words = std::iter::repeat_with(|| pick(rng, "ab bb a 1 GET SET IFEQ STORE"));
            with_args(&words.take(len).collect::<Vec<_>>(), |args| {
                let is_sure = |at| user.surely_allows(Default::default(), command, args.get(at));
                if user.is_unrestricted() || command.only_key.is_some_and(is_sure) {
                    assert_eq!(
                        user.check_to_run(Default::default(), command, args),
                        Ok(()),
                        "seed {seed}"
                    );
                    allowed += 1;
                }
            });
        }
    }
    assert!(allowed > 1000, "{allowed}");
}

#[test]
fn any_bytes_make_a_user_or_an_error() {
    let mut rng = Rng::with_seed(1);
    let mut made = 0;
    for _ in 0..20_000 {
        let byte = |_| rng.choice(*b"+-@|~%&()<>#!* \"'\\\0\n\xffRWget").unwrap();
        let line: Vec<u8> = (0..6).map(byte).collect();
        let user = with_line(User::new(b"u", NewChannels::None), &line, NewChannels::None);
        if let Ok(user) = user {
            assert!(!user.describe().contains(&b'\n'), "{}", line.escape_ascii());
            made += 1;
        }
    }
    assert!(made > 1000, "{made}");
}

#[test]
fn one_selector_must_allow_the_whole_command() {
    let user = user_of("+@all ~a* (+@all ~b*) (+get ~*)");
    assert!(may_run(&user, "mset a1 x a2 x") && may_run(&user, "mset b1 x b2 x"));
    assert!(may_run(&user, "get c") && !may_run(&user, "mset a1 x b1 x"));
    assert!(may_run(&user, "sort a by nosort") && !may_run(&user, "sort a by b*"));
}

#[test]
fn our_own_commands_need_the_rights_that_their_effects_do() {
    let reader = user_of("+@read %R~k");
    let writer = user_of("+@write %W~k");
    let both = user_of("+@write ~k");
    let elsewhere = user_of("+@all ~other");
    for (line, is_read, is_write) in [
        ("cache.get k", true, false),
        ("cache.set k 1 v", false, true),
        ("cache.release k 1", false, true),
        ("bf.add k x", false, true),
        ("bf.reserve k 0.1 10", false, true),
        ("bf.exists k x", true, false),
        ("bf.info k", true, false),
        ("cl.throttle k 1 1 1", false, false),
    ] {
        assert_eq!(may_run(&reader, line), is_read, "{line}");
        assert_eq!(may_run(&writer, line), is_write, "{line}");
        assert_eq!(may_run(&both, line), !is_read, "{line}");
        assert!(!may_run(&elsewhere, line), "{line}");
    }
}

use fastrand::Rng;

use super::*;
use crate::engine::plan::ReplyHandling;
use crate::store::keyspace::Address;

/// Deals a step for each of these shards, with these meetings of runs of steps and further shards.
fn dealt(shards: &[u16], meetings: &[(Range<u32>, &[u16])]) -> (LaneSet, Vec<ReplySource>) {
    let step = |&shard| Step::default().on_key(1, Address::new(0, ShardId(shard)));
    let steps: Vec<_> = shards.iter().map(step).collect();
    let source = ReplySource {
        lane: FIRST,
        handling: ReplyHandling::Send,
    };
    let mut sources = vec![source; steps.len()];
    let meeting = |(steps, shards): &(Range<u32>, &[u16])| Meeting {
        steps: steps.clone(),
        shards: shards.iter().copied().map(ShardId).collect(),
    };
    let mut all = Meetings::default();
    all.insert_all(meetings.iter().map(meeting).collect());
    let mut lanes = LaneSet::new(16);
    lanes.split(&steps, &mut sources, &mut all);
    (lanes, sources)
}

fn rendezvous(lanes: &LaneSet) -> Vec<&[u32]> {
    let shared = lanes.iter().filter(|lane| lane.shards > 1);
    shared.map(|lane| &lane.steps[..]).collect()
}

#[test]
fn steps_on_one_shard_need_no_rendezvous() {
    let (lanes, _) = dealt(&[3, 3, 3, 4], &[(0..3, &[3])]);
    assert_eq!(rendezvous(&lanes), [[0; 0]; 0]);
}

#[test]
fn unconnected_meetings_have_a_rendezvous_each() {
    let (lanes, _) = dealt(&[0, 2, 1], &[(0..1, &[1]), (1..2, &[3]), (2..3, &[4])]);
    assert_eq!(rendezvous(&lanes), [&[1][..], &[0, 2]]);
}

#[test]
fn a_shard_is_in_a_rendezvous_only_from_its_first_shared_step_to_its_last() {
    let (lanes, _) = dealt(&[0, 0, 1, 0, 2, 1, 1], &[(1..2, &[1]), (5..6, &[2])]);
    assert_eq!(rendezvous(&lanes), [[1, 2, 5]]);
}

#[test]
fn the_steps_between_distant_meetings_run_alone() {
    let (lanes, _) = dealt(&[0; 50], &[(0..1, &[1]), (49..50, &[1])]);
    assert_eq!(rendezvous(&lanes), [[0], [49]]);
}

/// Follows the routes as the engine does: a lane can run when it is next for all its shards.
#[test]
fn every_lane_can_run_with_the_shards_that_it_needs_and_in_program_order() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let count = rng.u16(1..=16);
        let shards: Vec<_> = (0..rng.u32(1..200)).map(|_| rng.u16(..count)).collect();
        let others: Vec<_> = (0..rng.usize(..30)).map(|_| [rng.u16(..count)]).collect();
        let meetings: Vec<_> = (others.iter())
            .map(|other| {
                let start = rng.u32(..shards.len() as u32);
                let end = (start + rng.u32(1..4)).min(shards.len() as u32);
                (start..end, &other[..])
            })
            .collect();
        let needs = |place: u32| {
            let own = meetings.iter().filter(move |(run, _)| run.contains(&place));
            own.map(|(_, other)| other[0])
                .chain([shards[place as usize]])
        };
        let (lanes, sources) = dealt(&shards, &meetings);
        for (run, _) in &meetings {
            let run = &sources[run.start as usize..run.end as usize];
            assert!(run.iter().all(|each| each.lane == run[0].lane), "{seed}");
        }

        let first = |shard| lanes.route(ShardId(shard)).lanes.first().copied();
        let mut next: Vec<_> = (0..count).map(first).collect();
        let mut last_run = vec![None; count.into()];
        let mut steps_run = 0;
        let is_ready = |next: &[Option<LaneId>], id| {
            next.iter().filter(|at| **at == Some(id)).count() == lanes[usize::from(id)].shards
        };
        while let Some(id) = (FIRST..lanes.len() as LaneId).rfind(|&id| is_ready(&next, id)) {
            for &place in &lanes[usize::from(id)].steps {
                assert_eq!(sources[place as usize].lane, id, "{seed}");
                for shard in needs(place).map(usize::from) {
                    assert_eq!(next[shard], Some(id), "{seed}");
                    assert!(last_run[shard].replace(place) <= Some(place), "{seed}");
                }
                steps_run += 1;
            }
            for (shard, at) in (0..).zip(&mut next).filter(|(_, at)| **at == Some(id)) {
                *at = lanes.route(ShardId(shard)).after(id);
            }
        }
        assert_eq!(steps_run, shards.len(), "{seed}");
    }
}

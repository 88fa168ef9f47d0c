use fastrand::Rng;

use super::*;

/// Points round a few centres. With no spread, most of them are copies of each other.
fn point(rng: &mut Rng, dimensions: usize, spread: f32) -> Vec<f32> {
    let mut centre = Rng::with_seed(rng.u64(..8));
    Vec::from_iter((0..dimensions).map(|_| centre.f32() + spread * rng.f32()))
}

fn find(graph: &Graph, codes: &Codes, target: &Code, ef: usize) -> Vec<Neighbour> {
    let mut search = graph.search(codes, target, ef);
    while !search.advance(3, |_| true) {}
    search.results()
}

#[test]
fn every_node_stays_reachable_and_near_ones_are_found_as_nodes_come_and_go() {
    for (seed, encoding, m, spread) in [
        (1, Encoding::Float, 8, 0.5),
        (2, Encoding::Byte, 16, 1.0),
        (3, Encoding::Float, 4, 0.001),
        (4, Encoding::Byte, 8, 0.0),
    ] {
        let rng = &mut Rng::with_seed(seed);
        let mut codes = Codes::new(encoding, Measure::SquaredEuclidean, 12);
        let mut graph = Graph::new(m);
        for step in 0..2500 {
            if graph.len() > 0 && rng.usize(..3) < 1 + usize::from(step < 300) {
                graph.remove(&mut codes, rng.u32(..graph.len() as u32));
            } else {
                let code = codes.encode(&point(rng, 12, spread));
                codes.push(&code);
                graph.insert(&codes, &code, graph.level_for(rng.u64(..)), 40);
            }
        }
        let nodes = Vec::from_iter(0..graph.len() as NodeId);
        for &node in &nodes {
            assert!(graph.level(node) <= graph.top_level());
            for layer in 0..=graph.level(node) {
                let is_mutual = |&it: &NodeId| it != node && graph.links(it, layer).contains(&node);
                assert!(graph.links(node, layer).iter().all(is_mutual));
            }
        }
        let (mut hits, mut distances) = (0, Vec::new());
        for _ in 0..50 {
            let target = codes.encode(&point(rng, 12, spread));
            codes.distances(&target, &nodes, &mut distances);
            distances.sort_by(f32::total_cmp);
            let found = find(&graph, &codes, &target, 50);
            let is_near = |it: &&Neighbour| it.distance() <= distances[9];
            hits += found.iter().take(10).filter(is_near).count();
        }
        let target = codes.encode(&point(rng, 12, spread));
        assert_eq!(find(&graph, &codes, &target, 9999).len(), nodes.len());
        assert!(hits >= 450, "seed {seed}: {hits} of 500");
    }
}

#[test]
fn a_code_lies_within_its_error_of_the_vector() {
    let rng = &mut Rng::with_seed(1);
    for dimensions in [1, 31, 32, 100] {
        let mut codes = Codes::new(Encoding::Byte, Measure::Inner, dimensions);
        let vector = point(rng, dimensions, -2.0);
        codes.push(&codes.encode(&vector));
        let squared = sum_pairs(&vector, &codes.decode(0), |a, b| (a - b) * (a - b));
        assert!((squared.sqrt() - codes.header(0).error).abs() < 1e-5);
    }
}

#[test]
fn pages_behave_as_a_vector_and_a_clone_sees_no_later_change() {
    let rng = &mut Rng::with_seed(1);
    let (mut pages, mut model) = (Pages::<u64>::new(1000), Vec::new());
    let mut earlier = (pages.clone(), model.clone());
    for step in 1..600 {
        if model.is_empty() || rng.usize(..5) < 3 {
            assert!(pages.push().iter().all(|&it| it == 0));
            pages.get_mut(model.len() as u32).fill(step);
            model.push(step);
        } else {
            let at = rng.usize(..model.len());
            pages.swap_remove(at as u32);
            model.swap_remove(at);
        }
        if step == 300 {
            earlier = (pages.clone(), model.clone());
        }
    }
    for (pages, model) in [(pages, model), earlier] {
        let firsts = (0..pages.len()).map(|at| pages.get(at as u32)[999]);
        assert_eq!(Vec::from_iter(firsts), model);
    }
}

#[test]
fn neighbours_sort_by_distance() {
    let distances = [f32::NEG_INFINITY, -1.5, 0.0, 1e-30, 2.0, f32::INFINITY];
    let neighbours = distances.map(|it| Neighbour::new(it, 7));
    assert!(neighbours.is_sorted());
    assert_eq!(neighbours.map(Neighbour::distance), distances);
}

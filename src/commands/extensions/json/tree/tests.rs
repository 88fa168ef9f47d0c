//! The tree against plain vectors, across the sizes at which values change form.

use fastrand::Rng;

use super::*;
use crate::commands::extensions::json::{parse, print};

fn text_of(node: &Node) -> String {
    let mut out = Vec::new();
    print::compact(node.value(), &mut out);
    String::from_utf8(out).unwrap()
}

fn random_text(rng: &mut Rng) -> String {
    match rng.u8(..40) {
        0 => format!("\"{}\"", "x".repeat(rng.usize(1000..1050))),
        1 => format!("{:?}", vec![rng.u16(..); rng.usize(..500)]).replace(' ', ""),
        2..10 => format!("\"{}\\n\"", "y".repeat(rng.usize(..90))),
        _ => (rng.i64(..) >> rng.u8(..64)).to_string(),
    }
}

fn node_of(text: &str) -> Node {
    parse::parse(text.as_bytes(), None).unwrap().node
}

#[test]
fn an_array_agrees_with_a_vector_and_leaves_its_copies_alone() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..20 {
        let (mut root, mut model) = (node_of("{\"a\":[]}"), Vec::<String>::new());
        for _ in 0..150 {
            let (copy, old_text) = (root.clone(), text_of(&root));
            let start = rng.usize(..=model.len());
            let longest = rng.choice([0, 0, 1, 3, 60]).unwrap();
            let range = start..model.len().min(start + rng.usize(..=longest));
            let texts = Vec::from_iter((0..rng.usize(..9)).map(|_| random_text(&mut rng)));
            let nodes = Vec::from_iter(texts.iter().map(|text| node_of(text)));
            root.edit(&[Key::Name(b"a"[..].into())], |array| {
                array.splice(range.clone(), &nodes)
            });
            model.splice(range, texts);
            assert_eq!(text_of(&root), format!("{{\"a\":[{}]}}", model.join(",")));
            assert_eq!(text_of(&copy), old_text);
            let array = root.value().member(b"a").unwrap().1;
            let element = array.element(start).map(|it| text_of(&it.to_node()));
            assert_eq!(
                (array.len(), element.as_ref()),
                (model.len(), model.get(start))
            );
        }
    }
}

#[test]
fn an_object_agrees_with_a_vector_of_pairs() {
    let mut rng = Rng::with_seed(2);
    for names in [5, 30, 300, 300] {
        let (mut object, mut model) = (Node::empty(true), Vec::<(String, String)>::new());
        for step in 0..1000 {
            let number = rng.usize(..names);
            let name = format!("n{number}").repeat([1, 1, 1, 30, 1, 1, 400][number % 7]);
            let place = model.iter().position(|pair| pair.0 == name);
            assert_eq!(object.value().member(name.as_bytes()).map(|it| it.0), place);
            if rng.u8(..3) == 0 {
                assert_eq!(object.remove_member(name.as_bytes()), place.is_some());
                place.map(|at| model.swap_remove(at));
                continue;
            }
            let text = random_text(&mut rng);
            object.set_member(name.as_bytes(), &node_of(&text));
            match place {
                Some(at) => model[at].1 = text,
                None => model.push((name, text)),
            }
            if step % 20 == 0 {
                let pairs = model
                    .iter()
                    .map(|(name, text)| format!("\"{name}\":{text}"));
                let expected = format!("{{{}}}", Vec::from_iter(pairs).join(","));
                assert_eq!(text_of(&object), expected);
                if step % 100 == 0 {
                    object = node_of(&expected);
                } else if step % 60 == 0 {
                    let mut flat = Vec::new();
                    object.write_flat(&mut flat);
                    object = Node::read_flat(&mut &flat[..]);
                }
            }
        }
    }
}

#[test]
fn every_float_is_printed_in_its_shortest_form_and_read_back_exactly() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..20_000 {
        let short = f64::from(rng.i32(..) >> rng.u8(..32)) / 10f64.powi(rng.i32(0..12));
        let any = f64::from_bits(rng.u64(..));
        for number in [short, -short, any].into_iter().filter(|it| it.is_finite()) {
            let text = text_of(&Node::number(Number::Float(number)));
            assert_eq!(text, ryu::Buffer::new().format(number));
            let Content::Number(read) = node_of(&text).value().content() else {
                panic!("{text}");
            };
            assert_eq!(read.to_float().to_bits(), number.to_bits());
        }
    }
}

//! Checks the two encodings against each other on random objects, and fuzzes both decoders.

mod objects;
mod schema;

use super::*;
use fastrand::Rng;
use schema::{Schema, delimited, to_protobuf};
use serde_json::{Value, json};
use std::fmt::Debug;

type Generator = fn(&mut Rng) -> Value;

fn both_encodings(object: &Value, schema: Schema) -> [Encoded; 2] {
    [
        Encoded::Json(object.to_string().into()),
        Encoded::Protobuf(to_protobuf(object, schema).into()),
    ]
}

fn decoders_agree<T: Decode + Debug + PartialEq>(generate: Generator, schema: Schema) {
    for seed in 0..300 {
        let object = generate(&mut Rng::with_seed(seed));
        let encodings = both_encodings(&object, schema);
        let expected: Object<T> = encodings[0].decode().unwrap();
        assert!(
            !format!("{expected:?}").contains("defect: Some"),
            "seed {seed}: {expected:?}"
        );
        for encoded in encodings {
            assert_eq!(encoded.decode::<T>().unwrap(), expected, "seed {seed}: {object}");
            let deferred: Object<Deferred<T>> = encoded.decode().unwrap();
            assert_eq!(deferred.map(Deferred::decode), expected, "seed {seed}: {object}");
            assert_eq!(encoded.version(), Some(expected.version));
        }
    }
}

#[test]
fn protobuf_and_json_give_the_same_records() {
    decoders_agree::<Service>(objects::service, schema::SERVICE);
    decoders_agree::<Endpoints>(objects::endpoints, schema::ENDPOINTS);
    decoders_agree::<Slice>(objects::slice, schema::SLICE);
    decoders_agree::<Node>(objects::node, schema::NODE);
}

#[test]
fn a_slice_that_is_written_reads_back_the_same_in_both_encodings() {
    for seed in 0..300 {
        let json = objects::slice(&mut Rng::with_seed(seed)).to_string();
        let mut slice: Slice = Object::decode(&json).unwrap().body;
        // Only the server sets the deletionTimestamp.
        slice.terminating = false;
        let manifest = || Manifest::replacing(&slice, &slice.content);
        let (_, _, message) = manifest().into_protobuf();
        let json = serde_json::to_string(&manifest()).unwrap();
        for encoded in [Encoded::Json(json.into()), Encoded::Protobuf(message.into())] {
            assert_eq!(encoded.decode::<Slice>().unwrap().body, slice, "seed {seed}");
        }
    }
}

#[test]
fn only_a_reply_that_repeats_the_addresses_and_ports_is_read_as_a_repeat() {
    let encode = |slice: &Slice| Encoded::Protobuf(Manifest::replacing(slice, &slice.content).into_protobuf().2.into());
    let mut repeats = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let [sent, other]: [Slice; 2] =
            [(); 2].map(|()| Object::decode(&objects::slice(rng).to_string()).unwrap().body);
        let mut stored = other.clone();
        stored.content.family = sent.content.family;
        if rng.u8(..4) > 0 {
            stored.content.ports = sent.content.ports.clone();
        }
        stored.content.endpoints = sent.content.endpoints.iter().skip(rng.usize(..2)).cloned().collect();
        let is_repeat =
            stored.content.ports == sent.content.ports && stored.content.endpoints == sent.content.endpoints;
        let reply = encode(&stored);
        let expected = is_repeat.then(|| reply.decode::<Slice>().unwrap().body);
        assert_eq!(
            reply.as_repeat_of(&encode(&sent), &sent.content),
            expected,
            "seed {seed}"
        );
        repeats += usize::from(is_repeat);
    }
    assert!((50..250).contains(&repeats), "{repeats}");
}

fn garble(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let position = rng.usize(..bytes.len());
        match rng.u8(..5) {
            0 => bytes[position] = rng.u8(..),
            1 => bytes[position] = rng.choice(*b"\0\x7f\x80\xff\"{}[],:19").unwrap(),
            2 => bytes.insert(position, bytes[rng.usize(..bytes.len())]),
            3 => bytes.extend_from_within(position..),
            _ => bytes.truncate(position + 1),
        }
    }
    bytes
}

/// Returns how many of the garbled objects were refused, marked as defective, and accepted.
fn fuzz<T: Decode + Debug>(generate: Generator, schema: Schema) -> [usize; 3] {
    let mut counts = [0; 3];
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let encodings = both_encodings(&generate(&mut rng), schema);
        for encoded in encodings.iter().cycle().take(30) {
            let garbled = match encoded {
                Encoded::Json(json) => Encoded::Json(garble(json, &mut rng).into()),
                Encoded::Protobuf(message) => Encoded::Protobuf(garble(message, &mut rng).into()),
            };
            garbled.version();
            if let Ok(deferred) = garbled.decode::<Deferred<T>>() {
                deferred.body.decode();
            }
            match garbled.decode::<T>() {
                Err(_) => counts[0] += 1,
                Ok(object) if format!("{object:?}").contains("defect: Some") => counts[1] += 1,
                Ok(_) => counts[2] += 1,
            }
        }
    }
    counts
}

#[test]
fn no_garbled_object_causes_a_panic() {
    for counts in [
        fuzz::<Service>(objects::service, schema::SERVICE),
        fuzz::<Endpoints>(objects::endpoints, schema::ENDPOINTS),
        fuzz::<Slice>(objects::slice, schema::SLICE),
    ] {
        assert!(
            counts.iter().all(|count| *count > 0),
            "the fuzzer misses a path: {counts:?}"
        );
    }
}

#[test]
fn a_misshapen_object_is_named_and_marked() {
    let json = r#"{"metadata":{"name":"db","namespace":"a","resourceVersion":"7"},"subsets":[{"addresses":5}]}"#;
    let object = Object::<Endpoints>::decode(json).unwrap();
    assert_eq!((object.key.as_str(), object.version), ("a/db", Version(7)));
    assert!(object.body.defect.unwrap().contains("expected a sequence"));
}

#[test]
fn a_misshapen_message_is_named_and_marked() {
    let slice = json!({"metadata": {"name": "db", "namespace": "a"}, "addressType": "IPv9"});
    let object = Object::<Slice>::decode_protobuf(&to_protobuf(&slice, schema::SLICE).into()).unwrap();
    assert_eq!(object.key.as_str(), "a/db");
    assert!(object.body.defect.unwrap().contains("IPv9"));
    assert!(Object::<Slice>::decode_protobuf(&b"\xff"[..].into()).is_err());
}

#[test]
fn bytes_that_are_not_text_read_as_they_would_in_json() {
    let annotation = delimited(12, [delimited(1, "note"), delimited(2, b"a\xffb")].concat());
    let address = [delimited(1, "10.0.0.1"), delimited(2, delimited(3, b"a\xffb"))].concat();
    let message = [delimited(1, annotation), delimited(2, delimited(1, address))].concat();
    let endpoints = Object::<Endpoints>::decode_protobuf(&message.into()).unwrap().body;
    assert_eq!(endpoints.annotations.get("note"), Some("a\u{fffd}b"));
    assert_eq!(
        endpoints.subsets[0].ready[0].target_ref().unwrap().to_string(),
        "a\u{fffd}b"
    );
}

#[test]
fn json_that_names_nothing_is_an_error() {
    for json in ["", "null", "[]", "{}", r#"{"metadata":{"name":5}}"#] {
        assert!(Object::<Slice>::decode(json).is_err(), "{json}");
    }
}

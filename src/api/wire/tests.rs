use super::*;
use crate::core::engine::FailureKind;
use flate2::{Compression, write::GzEncoder};
use futures::{FutureExt, StreamExt, stream};
use http::header::CONTENT_ENCODING;
use std::io::Write;

#[derive(Clone, Copy, Debug)]
struct Delivery {
    chunk_size: usize,
    gzip: bool,
}

fn deliveries() -> impl Iterator<Item = Delivery> {
    let sizes = [1, 2, 3, 7, 64, usize::MAX].into_iter();
    sizes.flat_map(|chunk_size| [false, true].map(|gzip| Delivery { chunk_size, gzip }))
}

const WHOLE: Delivery = Delivery {
    chunk_size: usize::MAX,
    gzip: false,
};

/// All the chunks are there, so nothing has to wait.
fn block_on<T>(reading: impl Future<Output = T>) -> T {
    reading.now_or_never().unwrap()
}

fn compress(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

/// `sent` is the body as it is on the wire.
fn reader_of(media_type: &'static str, sent: &[u8], delivery: Delivery) -> Reader {
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, media_type.parse().unwrap())]);
    if delivery.gzip {
        headers.insert(CONTENT_ENCODING, "gzip".parse().unwrap());
    }
    let chunks: Vec<Bytes> = sent.chunks(delivery.chunk_size).map(Bytes::copy_from_slice).collect();
    Reader::new("list things".into(), &headers, stream::iter(chunks).map(Ok).boxed())
}

fn reader(media_type: &'static str, body: &[u8], delivery: Delivery) -> Reader {
    if delivery.gzip {
        reader_of(media_type, &compress(body), delivery)
    } else {
        reader_of(media_type, body, delivery)
    }
}

fn text(object: Encoded) -> String {
    let (Encoded::Json(bytes) | Encoded::Protobuf(bytes)) = object;
    String::from_utf8_lossy(&bytes).into()
}

/// Returns `item item @version token`, or the error.
fn read_list(reader: Reader) -> Result<String, String> {
    let mut page = Page::new(reader);
    let mut words: Vec<String> = Vec::new();
    while let Some(item) = block_on(page.next()).map_err(|failure| failure.message)? {
        words.push(text(item));
    }
    words.push(format!("@{}", page.version().map_err(|failure| failure.message)?.0));
    words.extend(page.continue_token());
    Ok(words.join(" "))
}

/// Describes each event, up to the end or the first error.
fn read_watch(mut reader: Reader) -> Vec<String> {
    let mut seen: Vec<String> = Vec::new();
    loop {
        seen.push(match block_on(next_event(&mut reader)) {
            Ok(Some(Event::Applied(object))) => format!("applied {}", text(object)),
            Ok(Some(Event::Deleted(object))) => format!("deleted {}", text(object)),
            Ok(Some(Event::Bookmark(version))) => format!("bookmark {}", version.0),
            Ok(Some(Event::Expired(_))) => "expired".into(),
            Ok(Some(Event::Failed(failure))) => format!("failed {:?}", failure.kind),
            Ok(None) => return seen,
            Err(failure) => return [seen, vec![failure.message]].concat(),
        });
    }
}

fn field(tag: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = vec![tag << 3 | 2];
    prost::encode_length_delimiter(content.as_ref().len(), &mut bytes).unwrap();
    [&bytes, content.as_ref()].concat()
}

/// As the API server writes it, with two empty fields after the object.
fn envelope(object: impl AsRef<[u8]>) -> Vec<u8> {
    let type_meta = field(1, [field(1, "v1"), field(2, "Thing")].concat());
    [b"k8s\0".into(), type_meta, field(2, object), field(3, ""), field(4, "")].concat()
}

fn protobuf_list(version: &str, token: &str, items: &[&str]) -> Vec<u8> {
    let mut list = field(1, [field(2, version), field(3, token)].concat());
    for item in items {
        list.extend(field(2, item));
    }
    envelope(list)
}

fn protobuf_event(kind: &str, object: impl AsRef<[u8]>) -> Vec<u8> {
    let event = [field(1, kind), field(2, field(1, envelope(object)))].concat();
    [&(event.len() as u32).to_be_bytes(), &event[..]].concat()
}

fn protobuf_status(code: u16, reason: &str, details: &[u8]) -> Vec<u8> {
    let mut status = [field(3, "no"), field(4, reason), field(5, details), vec![6 << 3]].concat();
    prost::encode_length_delimiter(code.into(), &mut status).unwrap();
    status
}

const JSON_LIST: &str = r#"{"kind":"List","metadata":{"resourceVersion":"7","continue":"more"},"items":[{"a":1},{}]}"#;

#[test]
fn a_list_reads_the_same_however_it_arrives() {
    let long = "x".repeat(300);
    let json = |body: &str, expected: &str| (JSON, body.as_bytes().to_vec(), expected.to_string());
    for (media_type, body, expected) in [
        json(JSON_LIST, r#"{"a":1} {} @7 more"#),
        json(
            r#"{"items":[{"a":"]}\""}],"metadata":{"resourceVersion":"7"}}"#,
            r#"{"a":"]}\""} @7"#,
        ),
        json(
            "\n{ \"metadata\" : {\"resourceVersion\":\"7\"},\r\n\"items\" : [ {} , {} ] }\n",
            "{} {} @7",
        ),
        json(r#"{"metadata":{"resourceVersion":"7"},"items":null}"#, "@7"),
        json(
            r#"{"n":1234,"other":{"items":[1]},"metadata":{"resourceVersion":"7"}}"#,
            "@7",
        ),
        (PROTOBUF, protobuf_list("7", "", &[]), "@7".into()),
        (
            PROTOBUF,
            protobuf_list("7", "more", &["a", &long]),
            format!("a {long} @7 more"),
        ),
    ] {
        for delivery in deliveries() {
            assert_eq!(
                read_list(reader(media_type, &body, delivery)),
                Ok(expected.clone()),
                "{delivery:?}"
            );
        }
    }
}

#[test]
fn a_list_that_is_cut_short_is_never_taken_as_whole() {
    let protobuf = protobuf_list("7", "", &["a", "b"]);
    // The last four bytes of the envelope follow the list.
    for (media_type, body) in [
        (JSON, JSON_LIST.as_bytes()),
        (PROTOBUF, &protobuf[..protobuf.len() - 4]),
    ] {
        for gzip in [false, true] {
            let sent = if gzip { compress(body) } else { body.into() };
            let read = |length: usize| read_list(reader_of(media_type, &sent[..length], Delivery { gzip, ..WHOLE }));
            assert!(read(sent.len()).is_ok());
            for length in 0..sent.len() {
                assert!(read(length).is_err(), "{media_type} with {length} bytes, gzip {gzip}");
            }
        }
    }
}

#[test]
fn a_malformed_list_says_what_is_wrong() {
    let huge = [&b"k8s\0\x12\xff\xff\xff\xff\x07"[..], b"\x12\xff\xff\xff\xff\x07"].concat();
    for (media_type, body, expected) in [
        (JSON, "<html>".into(), "it is not a list"),
        (JSON, r#"{"items" []}"#.into(), "a colon is missing"),
        (JSON, r#"{"items":5}"#.into(), "invalid type"),
        (JSON, r#"{"items":[]}"#.into(), "it has no resourceVersion"),
        (PROTOBUF, JSON_LIST.into(), "it is not protobuf"),
        (PROTOBUF, envelope([8, 1]), "a field of an unknown type"),
        (PROTOBUF, envelope([0x12, 2]), "an item overruns"),
        (PROTOBUF, huge, "an object is too large"),
    ] {
        let error = read_list(reader(media_type, &body, WHOLE)).unwrap_err();
        assert!(
            error.starts_with("cannot read the reply to list things: ") && error.contains(expected),
            "{error}"
        );
    }
}

fn json_watch() -> Vec<u8> {
    let events = [
        r#"{"type":"ADDED","object":"a"}"#,
        r#"{"type":"MODIFIED","object":"b"}"#,
        r#"{"object":"c","type":"DELETED"}"#,
        r#"{"type":"BOOKMARK","object":{"kind":"Thing","metadata":{"resourceVersion":"9"}}}"#,
        r#"{"type":"ERROR","object":{"code":429}}"#,
        r#"{"type":"ERROR","object":{"code":410}}"#,
    ];
    (events.join("\n") + "\n").into()
}

fn protobuf_watch() -> Vec<u8> {
    [
        protobuf_event("ADDED", r#""a""#),
        protobuf_event("MODIFIED", r#""b""#),
        protobuf_event("DELETED", r#""c""#),
        protobuf_event("BOOKMARK", field(1, field(6, "9"))),
        protobuf_event("ERROR", protobuf_status(429, "", &[])),
        protobuf_event("ERROR", protobuf_status(410, "Expired", &[])),
    ]
    .concat()
}

#[test]
fn a_watch_gives_its_whole_events_however_it_arrives_or_ends() {
    let expected = [
        r#"applied "a""#,
        r#"applied "b""#,
        r#"deleted "c""#,
        "bookmark 9",
        "failed Throttled",
        "expired",
    ];
    for (media_type, body) in [(JSON, json_watch()), (PROTOBUF, protobuf_watch())] {
        for delivery in deliveries() {
            assert_eq!(
                read_watch(reader(media_type, &body, delivery)),
                expected,
                "{delivery:?}"
            );
        }
        for length in 0..body.len() {
            let seen = read_watch(reader(media_type, &body[..length], WHOLE));
            assert!(
                seen.len() < expected.len() && seen == expected[..seen.len()],
                "{seen:?}"
            );
        }
    }
}

#[test]
fn a_malformed_event_says_what_is_wrong() {
    for (media_type, body, expected) in [
        (JSON, "<html>\n".into(), "expected value"),
        (JSON, "{\"type\":\"NEW\",\"object\":{}}\n".into(), "the type \"NEW\""),
        (
            JSON,
            "{\"type\":\"BOOKMARK\",\"object\":{}}\n".into(),
            "a bookmark has no version",
        ),
        (PROTOBUF, protobuf_event("BOOKMARK", ""), "a bookmark has no version"),
        (PROTOBUF, vec![0, 0, 0, 0], "it is not protobuf"),
        (PROTOBUF, vec![0xff; 4], "an object is too large"),
    ] {
        let seen = read_watch(reader(media_type, &body, WHOLE));
        assert!(seen.len() == 1 && seen[0].contains(expected), "{seen:?}");
    }
}

#[test]
fn a_status_means_the_same_in_both_encodings() {
    for (code, reason, cause, kind) in [
        (404, "NotFound", "", FailureKind::NotFound),
        (404, "", "", FailureKind::ServerError),
        (409, "AlreadyExists", "", FailureKind::AlreadyExists),
        (409, "Conflict", "", FailureKind::Conflict),
        (
            403,
            "Forbidden",
            "NamespaceTerminating",
            FailureKind::NamespaceTerminating,
        ),
        (403, "Forbidden", "", FailureKind::Refused),
        (401, "Unauthorized", "", FailureKind::Forbidden),
        (422, "Invalid", "FieldValueInvalid", FailureKind::Refused),
        (429, "TooManyRequests", "", FailureKind::Throttled),
        (504, "Timeout", "", FailureKind::ServerError),
    ] {
        let details = serde_json::json!({"causes": [{"reason": cause}], "retryAfterSeconds": 3});
        let json = serde_json::json!({"code": code, "reason": reason, "message": "no", "details": details});
        let message = protobuf_status(code, reason, &[field(4, field(1, cause)), vec![5 << 3, 3]].concat());
        for object in [
            Encoded::Json(json.to_string().into()),
            Encoded::Protobuf(message.into()),
        ] {
            let failure = failure::from_status("get things", &status(object).unwrap());
            assert_eq!(
                (failure.kind, failure.retry_after.as_secs()),
                (kind, 3),
                "{code} {reason}"
            );
            assert!(failure.message.ends_with("get things: no"));
        }
    }
}

#[test]
fn garbled_bodies_neither_panic_nor_depend_on_their_chunks() {
    let mut rng = fastrand::Rng::with_seed(1);
    let samples = [
        (JSON, JSON_LIST.into()),
        (JSON, json_watch()),
        (PROTOBUF, protobuf_list("7", "more", &["a", "bb", "ccc"])),
        (PROTOBUF, protobuf_watch()),
    ];
    for round in 0..4000 {
        let (media_type, mut body) = samples[round % samples.len()].clone();
        for _ in 0..rng.usize(1..4) {
            let position = rng.usize(..body.len());
            match rng.u8(..3) {
                0 => body[position] = rng.u8(..),
                1 => body.insert(position, body[rng.usize(..body.len())]),
                _ => body = [&body[..position], &body[position + 1..]].concat(),
            }
        }
        let in_pieces = Delivery {
            chunk_size: rng.usize(1..20),
            gzip: false,
        };
        let [whole, pieces] = [WHOLE, in_pieces].map(|delivery| {
            let list = read_list(reader(media_type, &body, delivery)).ok();
            (list, read_watch(reader(media_type, &body, delivery)))
        });
        assert_eq!(whole, pieces, "round {round}");
    }
}

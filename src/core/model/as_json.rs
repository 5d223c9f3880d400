//! Lets a record that the cache packs have a field of one of k8s-openapi's types.

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{Read, Result, Write};

pub fn serialize(field: &impl Serialize, writer: &mut impl Write) -> Result<()> {
    BorshSerialize::serialize(&serde_json::to_vec(field)?, writer)
}

pub fn deserialize<T: DeserializeOwned>(reader: &mut impl Read) -> Result<T> {
    Ok(serde_json::from_slice(&Vec::<u8>::deserialize_reader(reader)?)?)
}

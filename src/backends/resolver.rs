//! One lookup. The DNS servers are asked one after another, in the order of their configuration.

use crate::core::model::{Answer, DnsRecord, DnsReply, Query, RecordType, Srv};
use futures::future::join_all;
use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts},
    lookup::Lookup,
    net::{DnsError, NetError, runtime::TokioRuntimeProvider},
    proto::{
        op::ResponseCode,
        rr::{self, Name, RData},
    },
    system_conf::read_system_conf,
};
use std::{net::SocketAddr, sync::OnceLock, time::Duration};
use tokio::time::timeout;

/// The limit for all servers and aliases together.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
const NO_ANSWER: &str = "no DNS server answers";

pub struct Resolver {
    server: Option<SocketAddr>,
    /// One client for each server. The library's own list gives all its time to the first server,
    /// or else lets the servers race.
    clients: OnceLock<Vec<TokioResolver>>,
}

impl Resolver {
    /// Without a `server`, the system's configuration is read at each lookup until it has proved usable.
    pub fn new(server: Option<SocketAddr>) -> Self {
        Self {
            server,
            clients: OnceLock::new(),
        }
    }

    pub async fn look_up(&self, query: &Query) -> Vec<(RecordType, Answer)> {
        let questions = query.types.iter().map(|&record_type| async move {
            let answer = timeout(LOOKUP_TIMEOUT, self.ask_in_order(&query.name, record_type)).await;
            (record_type, answer.unwrap_or_else(|_| Err(NO_ANSWER.into())))
        });
        join_all(questions).await
    }

    /// As in the C library, NXDOMAIN is an answer, and only a failure leads to the next server.
    async fn ask_in_order(&self, name: &str, record_type: RecordType) -> Answer {
        let clients = self
            .clients()
            .map_err(|error| format!("the system's DNS configuration is unusable ({error})"))?;
        // The final dot keeps the search list out, which would let a Service of the cluster stand in for the name.
        let name = Name::from_ascii(format!("{name}.")).map_err(|error| error.to_string())?;
        let mut answer: Answer = Err(NO_ANSWER.into());
        for client in clients {
            answer = ask(client, name.clone(), record_type).await;
            if answer.is_ok() {
                break;
            }
        }
        answer
    }

    fn clients(&self) -> Result<&[TokioResolver], NetError> {
        if let Some(clients) = self.clients.get() {
            return Ok(clients);
        }
        let (servers, mut options) = match self.server {
            Some(address) => given_configuration(address),
            None => read_system_conf().map(|(config, options)| (config.name_servers, options))?,
        };
        // Each name is asked for once in its TTL, so a cache could only make answers older.
        options.cache_size = 0;
        options.preserve_intermediates = true;
        // Within one attempt, a question over UDP is already sent three times.
        options.attempts = 0;
        let mut clients: Vec<TokioResolver> = Vec::new();
        for server in servers {
            let config = ResolverConfig::from_name_servers(vec![server]);
            let builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
            clients.push(builder.with_options(options.clone()).build()?);
        }
        Ok(self.clients.get_or_init(|| clients))
    }
}

fn given_configuration(address: SocketAddr) -> (Vec<NameServerConfig>, ResolverOpts) {
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    for connection in &mut server.connections {
        connection.port = address.port();
    }
    let mut options = ResolverOpts::default();
    options.use_hosts_file = ResolveHosts::Never;
    (vec![server], options)
}

async fn ask(client: &TokioResolver, name: Name, record_type: RecordType) -> Answer {
    let asked = match record_type {
        RecordType::A => rr::RecordType::A,
        RecordType::Aaaa => rr::RecordType::AAAA,
        RecordType::Srv => rr::RecordType::SRV,
    };
    let refusal = |code: ResponseCode| Err(format!("the DNS server answers: {code}").into());
    match client.lookup(name, asked).await {
        Ok(lookup) => Ok(reply(&lookup, record_type)),
        Err(NetError::Dns(DnsError::NoRecordsFound(none))) => match none.response_code {
            ResponseCode::NoError | ResponseCode::NXDomain => Ok(DnsReply {
                name_exists: none.response_code == ResponseCode::NoError,
                records: Vec::new(),
                ttl: none.negative_ttl.map(seconds),
            }),
            code => refusal(code),
        },
        Err(NetError::Dns(DnsError::ResponseCode(code))) => refusal(code),
        Err(NetError::Timeout | NetError::NoConnections | NetError::Io(_)) => Err(NO_ANSWER.into()),
        // The library's text could quote the reply.
        Err(_) => Err("the DNS server's reply is unusable".into()),
    }
}

fn reply(lookup: &Lookup, record_type: RecordType) -> DnsReply {
    let records = lookup.answers().iter().filter_map(|record| convert(&record.data));
    DnsReply {
        name_exists: true,
        records: records.filter(|record| record.record_type() == record_type).collect(),
        ttl: lookup.answers().iter().map(|record| seconds(record.ttl)).min(),
    }
}

fn convert(data: &RData) -> Option<DnsRecord> {
    match data {
        // The target "." says that there is no such service.
        RData::SRV(srv) if !srv.target.is_root() => Some(DnsRecord::Srv(Srv {
            priority: srv.priority,
            target: srv.target.to_lowercase().to_ascii().trim_end_matches('.').into(),
            port: srv.port,
        })),
        _ => data.ip_addr().map(|ip| DnsRecord::Address(ip.to_canonical())),
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

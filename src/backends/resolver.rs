//! Looks a name up again each time that its records expire.

use crate::{
    core::{
        cache::Observation,
        model::{Answer, Family, Query},
        queue::Backoff,
    },
    telemetry::metrics::ResultCounters,
};
use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig},
    net::{DnsError, NetError, runtime::TokioRuntimeProvider},
    proto::{
        op::ResponseCode,
        rr::{Name, RecordType},
    },
};
use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{sleep, timeout},
};

const MIN_TTL_SECONDS: u32 = 1;
const MAX_TTL_SECONDS: u32 = 300;
/// An empty answer may be a failure, so it is not believed for longer than this.
const EMPTY_TTL_SECONDS: u32 = 10;
const RETRY: Backoff = Backoff {
    first: Duration::from_secs(1),
    cap: Duration::from_secs(10),
};
/// For all servers, attempts and aliases together.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_IN_FLIGHT: usize = 512;

pub struct Resolver {
    server: Option<SocketAddr>,
    /// Made at the first lookup, as a controller that resolves no name needs no DNS configuration.
    client: OnceLock<Result<TokioResolver, NetError>>,
    /// The second is for names that are failing, whose timeouts would otherwise hold up the others.
    in_flight: [Semaphore; 2],
    results: mpsc::Sender<Observation>,
    counters: ResultCounters,
}

impl Resolver {
    pub fn new(server: Option<SocketAddr>, results: mpsc::Sender<Observation>, counters: ResultCounters) -> Self {
        Self {
            server,
            client: OnceLock::new(),
            in_flight: [MAX_IN_FLIGHT; 2].map(Semaphore::new),
            results,
            counters,
        }
    }

    pub async fn follow(self: Arc<Self>, query: Query) {
        let mut failures: u32 = 0;
        loop {
            let turn = self.in_flight[usize::from(failures > 0)].acquire().await;
            let found = Box::pin(self.look_up(&query)).await;
            drop(turn);
            self.counters.count(found.is_ok());
            let wait = match &found {
                Ok((_, ttl)) => Duration::from_secs((*ttl).clamp(MIN_TTL_SECONDS, MAX_TTL_SECONDS).into()),
                Err(_) => RETRY.delay(failures),
            };
            failures = if found.is_ok() { 0 } else { failures.saturating_add(1) };
            let answer: Answer = found.map(|(ips, _)| ips.into_iter().collect()).map_err(Into::into);
            if self
                .results
                .send(Observation::Answer(query.clone(), answer))
                .await
                .is_err()
            {
                return;
            }
            sleep(wait).await;
        }
    }

    /// The addresses, and the shortest TTL on the way to them.
    async fn look_up(&self, query: &Query) -> Result<(BTreeSet<IpAddr>, u32), String> {
        let client = self.client.get_or_init(|| client(self.server)).as_ref();
        let client = client.map_err(|error| format!("the system's DNS configuration is unusable ({error})"))?;
        // The final dot keeps the search list out, which would let a Service of the cluster stand in for the name.
        let name = Name::from_ascii(format!("{}.", query.name)).map_err(|error| error.to_string())?;
        let record_type = if query.family == Family::IPv4 {
            RecordType::A
        } else {
            RecordType::AAAA
        };
        match timeout(LOOKUP_TIMEOUT, client.lookup(name, record_type))
            .await
            .unwrap_or(Err(NetError::Timeout))
        {
            Ok(lookup) => {
                let records = lookup.answers();
                let ttl = records
                    .iter()
                    .map(|record| record.ttl)
                    .min()
                    .unwrap_or(EMPTY_TTL_SECONDS);
                Ok((records.iter().filter_map(|record| record.data.ip_addr()).collect(), ttl))
            }
            Err(NetError::Dns(DnsError::NoRecordsFound(none))) => match none.response_code {
                ResponseCode::NoError => Ok((
                    BTreeSet::new(),
                    none.negative_ttl.unwrap_or(u32::MAX).min(EMPTY_TTL_SECONDS),
                )),
                code => Err(refusal(code)),
            },
            Err(NetError::Dns(DnsError::ResponseCode(code))) => Err(refusal(code)),
            Err(NetError::Timeout | NetError::NoConnections | NetError::Io(_)) => Err("no DNS server answers".into()),
            // The library's text could quote the reply.
            Err(_) => Err("the DNS server's reply is unusable".into()),
        }
    }
}

fn refusal(code: ResponseCode) -> String {
    match code {
        ResponseCode::NXDomain => "there is no such name (NXDOMAIN)".into(),
        code => format!("the DNS server answers: {code}"),
    }
}

fn client(server: Option<SocketAddr>) -> Result<TokioResolver, NetError> {
    let mut builder = match server {
        None => TokioResolver::builder_tokio()?,
        Some(address) => {
            let mut server = NameServerConfig::udp_and_tcp(address.ip());
            server
                .connections
                .iter_mut()
                .for_each(|connection| connection.port = address.port());
            let config = ResolverConfig::from_name_servers(vec![server]);
            let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
            builder.options_mut().use_hosts_file = ResolveHosts::Never;
            builder
        }
    };
    // Each name is asked for once in its TTL, so a cache could only make answers older.
    builder.options_mut().cache_size = 0;
    builder.options_mut().preserve_intermediates = true;
    builder.build()
}

//! Kubernetes' IP and CIDR libraries. A value is kept as its canonical text.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::{Call, Table, function, method};
use crate::Value;
use crate::cel::Type::{self, Bool, Cidr, Int, Ip, String as Str};
use crate::cel::Val;
use crate::cel::error::{Evaluated, NO_OVERLOAD};

pub(super) const FUNCTIONS: Table = &[
    function("ip", &[Str], Ip, |call| wrap(call, Ip, address(call, 0)?)),
    function("isIP", &[Str], Bool, |call| {
        Ok(Val::Bool(parse_address(call.str(0)).is_ok()))
    }),
    function("ip.isCanonical", &[Str], Bool, |call| {
        Ok(Val::Bool(address(call, 0)?.to_string() == call.str(0)))
    }),
    method("family", &[Ip], Int, |call| {
        Ok(Val::Int(if address(call, 0)?.is_ipv4() { 4 } else { 6 }))
    }),
    method("isUnspecified", &[Ip], Bool, |call| {
        classify(call, |ip| ip.is_unspecified())
    }),
    method("isLoopback", &[Ip], Bool, |call| {
        classify(call, |ip| ip.is_loopback())
    }),
    method("isLinkLocalMulticast", &[Ip], Bool, |call| {
        classify(call, is_link_local_multicast)
    }),
    method("isLinkLocalUnicast", &[Ip], Bool, |call| {
        classify(call, is_link_local_unicast)
    }),
    method("isGlobalUnicast", &[Ip], Bool, |call| {
        classify(call, is_global_unicast)
    }),
    function("cidr", &[Str], Cidr, |call| {
        wrap(call, Cidr, network(call, 0)?)
    }),
    function("isCIDR", &[Str], Bool, |call| {
        Ok(Val::Bool(parse_network(call.str(0)).is_ok()))
    }),
    method("containsIP", &[Cidr, Ip], Bool, contains_address),
    method("containsIP", &[Cidr, Str], Bool, contains_address),
    method("containsCIDR", &[Cidr, Cidr], Bool, contains_network),
    method("containsCIDR", &[Cidr, Str], Bool, contains_network),
    method("ip", &[Cidr], Ip, |call| {
        wrap(call, Ip, network(call, 0)?.addr())
    }),
    method("masked", &[Cidr], Cidr, |call| {
        wrap(call, Cidr, network(call, 0)?.trunc())
    }),
    method("prefixLength", &[Cidr], Int, |call| {
        Ok(Val::Int(network(call, 0)?.prefix_len().into()))
    }),
];

fn parse_address(text: &str) -> Result<IpAddr, String> {
    match text.parse() {
        Ok(IpAddr::V6(ip)) if ip.to_ipv4_mapped().is_some() => {
            Err(format!("IPv4-mapped IPv6 address {text:?} is not allowed"))
        }
        Ok(ip) => Ok(ip),
        Err(_) => Err(format!(
            "IP Address {text:?} parse error during conversion from string: ParseAddr({text:?}): unable to parse IP"
        )),
    }
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let (address, bits) = text.rsplit_once('/').ok_or("no '/'")?;
    let address = parse_address(address).or(Err("unable to parse IP"))?;
    let length = bits
        .parse::<u8>()
        .ok()
        .filter(|length| length.to_string() == bits)
        .ok_or("bad bits after slash")?;
    IpNet::new(address, length).or(Err("prefix length out of range"))
}

/// The text of an argument that is a string, an address or a network.
fn text_of<'a>(call: &Call<'_, 'a>, at: usize) -> &'a str {
    call.contents(at).as_str().unwrap_or(call.str(at))
}

fn address<'a>(call: &Call<'_, 'a>, at: usize) -> Evaluated<'a, IpAddr> {
    parse_address(text_of(call, at)).map_err(|problem| call.error(problem))
}

fn network<'a>(call: &Call<'_, 'a>, at: usize) -> Evaluated<'a, IpNet> {
    const CONTEXT: &str = "network address parse error during conversion from string";
    let text = text_of(call, at);
    parse_network(text).map_err(|why| {
        call.fail(format_args!(
            "{CONTEXT}: {CONTEXT}: netip.ParsePrefix({text:?}): {why}"
        ))
    })
}

/// Makes an address or a network value from its canonical text.
fn wrap<'a>(call: &Call<'_, 'a>, own: Type, value: impl Display) -> Evaluated<'a> {
    call.opaque(own, Value::Str(call.copy_str(&value.to_string())?))
}

/// Applies a test to the receiver's address.
fn classify<'a>(call: &Call<'_, 'a>, test: fn(IpAddr) -> bool) -> Evaluated<'a> {
    address(call, 0).map(test).map(Val::Bool)
}

fn is_link_local_multicast(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(ip) => ip.segments()[0] & 0xff0f == 0xff02,
    }
}

fn is_link_local_unicast(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

/// Whether an address is an ordinary unicast one. As in Go, private addresses are.
fn is_global_unicast(ip: IpAddr) -> bool {
    !(ip.is_unspecified()
        || ip.is_loopback()
        || ip.is_multicast()
        || is_link_local_unicast(ip)
        || ip == Ipv4Addr::BROADCAST)
}

fn contains_address<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let address = parse_address(text_of(call, 1)).or(Err(NO_OVERLOAD))?;
    Ok(Val::Bool(network(call, 0)?.contains(&address)))
}

fn contains_network<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    Ok(Val::Bool(network(call, 0)?.contains(&network(call, 1)?)))
}

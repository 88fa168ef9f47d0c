//! Two settings of an OpenSSL context that the `openssl` crate has no method for.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_long, c_void};

use openssl::ssl::SslContextBuilder;

const SSL_CTRL_SET_DH_AUTO: c_int = 118;

unsafe extern "C" {
    fn SSL_CTX_set_timeout(context: *mut c_void, seconds: c_long) -> c_long;
    fn SSL_CTX_ctrl(
        context: *mut c_void,
        control: c_int,
        value: c_long,
        data: *mut c_void,
    ) -> c_long;
}

pub fn set_session_timeout(builder: &mut SslContextBuilder, seconds: u64) {
    // SAFETY: the builder owns a live context, and the call only stores a number in it.
    unsafe { SSL_CTX_set_timeout(builder.as_ptr().cast(), seconds as c_long) };
}

/// Lets OpenSSL choose the parameters of DHE ciphers to suit the certificate.
pub fn choose_dh_parameters(builder: &mut SslContextBuilder) {
    let context = builder.as_ptr().cast();
    // SAFETY: the builder owns a live context, and this control takes a number and no data.
    unsafe { SSL_CTX_ctrl(context, SSL_CTRL_SET_DH_AUTO, 1, std::ptr::null_mut()) };
}

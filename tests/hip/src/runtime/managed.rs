//! Advice, prefetches and the attributes of a range.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::ops::Range;

use super::Error::InvalidValue;
use super::memory::{Allocation, Kind};
use super::{Answer, Handle, Runtime, check_device, put, require};

const HOST: c_int = -1;
const NOWHERE: c_int = -2;

#[derive(Clone, Default)]
pub struct Page {
    coarse: bool,
    read_mostly: bool,
    preferred: Option<c_int>,
    accessed_by: BTreeSet<c_int>,
    prefetched: Option<c_int>,
}

fn page_numbers(addresses: Range<u64>) -> Range<u64> {
    addresses.start / 4096..addresses.end.div_ceil(4096)
}

impl Runtime {
    pub fn is_fine_grained(&self, allocation: &Allocation) -> bool {
        let first = self
            .pages
            .get(&page_numbers(allocation.addresses.clone()).start);
        match allocation.kind {
            Kind::Managed => self.has_hmm && !first.is_some_and(|page| page.coarse),
            _ => allocation.fine_grained,
        }
    }

    pub fn forget_pages(&mut self, addresses: Range<u64>) {
        // A real system would go on, and leave the advice to whoever gets the pages next.
        let mut freed = self.pages.extract_if(page_numbers(addresses), |_, _| true);
        assert!(
            freed.all(|(_, page)| !page.coarse),
            "memory was freed with its coarse advice"
        );
    }

    /// Without HMM this succeeds and does nothing.
    fn change(
        &mut self,
        address: u64,
        bytes: usize,
        to: c_int,
        change: impl Fn(&mut Page) -> Answer,
    ) -> Answer {
        if to != HOST {
            check_device(to)?;
        }
        require(address != 0 && bytes != 0, InvalidValue)?;
        self.check_end(address, bytes)?;
        if self.has_hmm {
            require(
                self.find(address)
                    .is_some_and(|found| found.kind != Kind::Device),
                InvalidValue,
            )?;
            for number in page_numbers(address..address + bytes as u64) {
                change(self.pages.entry(number).or_default())?;
            }
        }
        Ok(())
    }
}

calls! {
    runtime;
    fn hipMemAdvise(address: u64, bytes: usize, advice: c_int, device: c_int) {
        runtime.change(address, bytes, device, |page| {
            match advice {
                1 | 2 => page.read_mostly = advice == 1,
                3 | 4 => page.preferred = (advice == 3).then_some(device),
                // The host is never reported, and unsetting it acts on device 0.
                5 => page.accessed_by.extend((device != HOST).then_some(device)),
                6 => _ = page.accessed_by.remove(&device.max(0)),
                100 | 101 => page.coarse = advice == 100,
                _ => return Err(InvalidValue),
            }
            Ok(())
        })?
    }
    fn hipMemPrefetchAsync(address: u64, bytes: usize, device: c_int, stream: Handle) {
        runtime.stream(stream)?;
        runtime.change(address, bytes, device, |page| {
            page.prefetched = Some(device);
            Ok(())
        })?
    }

    // The end of the range is not checked.
    fn hipMemRangeGetAttribute(output: *mut c_int, size: usize, attribute: c_int, address: u64, bytes: usize) {
        require(bytes != 0 && (size == 4 || attribute == 3 && size != 0 && size.is_multiple_of(4)), InvalidValue)?;
        let found = runtime.find(address).ok_or(InvalidValue)?;
        if attribute == 100 {
            return put(output, (!runtime.is_fine_grained(found)).into());
        }
        require(runtime.has_hmm && found.kind != Kind::Device, InvalidValue)?;
        let pages = page_numbers(address..address + bytes as u64)
            .map(|number| runtime.pages.get(&number).cloned().unwrap_or_default());
        let common = pages.reduce(|a, b| Page {
            coarse: a.coarse && b.coarse,
            read_mostly: a.read_mostly && b.read_mostly,
            preferred: a.preferred.filter(|_| a.preferred == b.preferred),
            accessed_by: &a.accessed_by & &b.accessed_by,
            prefetched: a.prefetched.filter(|_| a.prefetched == b.prefetched),
        }).ok_or(InvalidValue)?;
        let values = match attribute {
            1 => vec![common.read_mostly.into()],
            2 => Vec::from_iter(common.preferred),
            3 => Vec::from_iter(common.accessed_by),
            4 => Vec::from_iter(common.prefetched),
            _ => return Err(InvalidValue),
        };
        for index in 0..size / 4 {
            put(output.add(index), values.get(index).copied().unwrap_or(NOWHERE))?
        }
    }
}

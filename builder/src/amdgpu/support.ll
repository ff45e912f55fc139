; What the device crate needs on AMD GPUs and Rust cannot say: scopes, the global address space and
; the local data share. It is linked into each code object, and inlined.

@mailbox = internal addrspace(3) global i64 poison, align 8

define hidden ptr @slabheap_block_mailbox() alwaysinline {
  ret ptr addrspacecast (ptr addrspace(3) @mailbox to ptr)
}

define hidden void @slabheap_block_acquire() alwaysinline {
  fence syncscope("workgroup") acquire
  ret void
}

define hidden void @slabheap_block_release() alwaysinline {
  fence syncscope("workgroup") release
  ret void
}

define hidden void @slabheap_acquire() alwaysinline {
  fence syncscope("agent") acquire
  ret void
}

define hidden void @slabheap_release() alwaysinline {
  fence syncscope("agent") release
  ret void
}

define hidden i64 @slabheap_load(ptr %flat) alwaysinline {
  %word = addrspacecast ptr %flat to ptr addrspace(1)
  %value = load atomic i64, ptr addrspace(1) %word syncscope("agent") monotonic, align 8
  ret i64 %value
}

define hidden void @slabheap_store(ptr %flat, i64 %value) alwaysinline {
  %word = addrspacecast ptr %flat to ptr addrspace(1)
  store atomic i64 %value, ptr addrspace(1) %word syncscope("agent") monotonic, align 8
  ret void
}

define hidden i64 @slabheap_compare_exchange(ptr %flat, i64 %expected, i64 %new) alwaysinline {
  %word = addrspacecast ptr %flat to ptr addrspace(1)
  %pair = cmpxchg ptr addrspace(1) %word, i64 %expected, i64 %new syncscope("agent") monotonic monotonic
  %old = extractvalue { i64, i1 } %pair, 0
  ret i64 %old
}

!0 = !{}

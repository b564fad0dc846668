; Runs a table of operations, and shares kernels among threads. table.py describes the table.
;
; A frame is an array of words that belongs to one run:
;   0 stop: set it to end the run       1 where in the table to go on        2 the threads that a kernel may use
;   3 the pool of workers               4 the function that asks for huge pages, or null     5 all ones if no bar is shown
;   6 the steps that the outermost recurrences have taken
;   7 in a thread's copy for tiles, where in the table a task ends; otherwise 0
;   8 the next task of a kernel, on a cache line of its own      9 in such a copy, the frame that it is made from
;   10 OpenMP's function that runs another on a team of threads, to use in place of the pool; or null
;   16 onwards: the slots. Each holds the address of a buffer, or the position of a loop.
; Slot 0 is the table, for its constants, and slot 1 is the slots. Then come the caller's arrays.

declare ptr @PyMem_RawMalloc(i64)
declare ptr @PyMem_RawCalloc(i64, i64)
declare void @PyMem_RawFree(ptr)
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)

define internal i64 @word(ptr %words, i64 %number) alwaysinline {
  %place = getelementptr i64, ptr %words, i64 %number
  %value = load i64, ptr %place
  ret i64 %value
}

define internal ptr @pointer(ptr %words, i64 %number) alwaysinline {
  %place = getelementptr i64, ptr %words, i64 %number
  %value = load ptr, ptr %place
  ret ptr %value
}

define internal void @set(ptr %words, i64 %number, i64 %value) alwaysinline {
  %place = getelementptr i64, ptr %words, i64 %number
  store i64 %value, ptr %place
  ret void
}

; The address of a place: a slot, and an offset in bytes.
define internal i64 @address(ptr %slots, ptr %place) alwaysinline {
  %slot = call i64 @word(ptr %place, i64 0)
  %offset = call i64 @word(ptr %place, i64 1)
  %start = call i64 @word(ptr %slots, i64 %slot)
  %address = add i64 %start, %offset
  ret i64 %address
}

define internal i64 @number_at(ptr %slots, ptr %place) alwaysinline {
  %address = call i64 @address(ptr %slots, ptr %place)
  %pointer = inttoptr i64 %address to ptr
  %number = load i64, ptr %pointer
  ret i64 %number
}

; Writes the addresses of `count` places, and returns what follows those in the table.
define internal ptr @resolve(ptr %slots, ptr %places, i64 %count, ptr %addresses) alwaysinline {
entry:
  br label %next
next:
  %number = phi i64 [0, %entry], [%following, %next]
  %place = phi ptr [%places, %entry], [%after, %next]
  %address = call i64 @address(ptr %slots, ptr %place)
  call void @set(ptr %addresses, i64 %number, i64 %address)
  %after = getelementptr i64, ptr %place, i64 2
  %following = add i64 %number, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %next, label %done
done:
  ret ptr %after
}

; Calls a strided loop at each point of `depth` outer loops. Each of those is a length and `count` steps.
define internal void @nest(ptr %operation, ptr %addresses, ptr %outer, i64 %depth) {
entry:
  %own = alloca [4 x i64]
  %start = load <4 x i64>, ptr %addresses, align 8
  %innermost = icmp eq i64 %depth, 0
  br i1 %innermost, label %once, label %open
once:
  call void @inner(ptr %operation, ptr %addresses, ptr %outer)
  ret void
open:
  %length = call i64 @word(ptr %outer, i64 0)
  %first_step = getelementptr i64, ptr %outer, i64 1
  ; There are four operands at most. The lanes beyond the last hold other words of the table, and go unused.
  %steps = load <4 x i64>, ptr %first_step, align 8
  %count = call i64 @word(ptr %operation, i64 4)
  %rest = getelementptr i64, ptr %first_step, i64 %count
  %deeper = sub i64 %depth, 1
  %last = icmp eq i64 %deeper, 0
  br label %step
step:
  %number = phi i64 [0, %open], [%following, %stepped]
  %here = phi <4 x i64> [%start, %open], [%moved, %stepped]
  store <4 x i64> %here, ptr %own, align 8
  br i1 %last, label %call, label %descend
call:
  call void @inner(ptr %operation, ptr %own, ptr %rest)
  br label %stepped
descend:
  call void @nest(ptr %operation, ptr %own, ptr %rest, i64 %deeper)
  br label %stepped
stepped:
  %moved = add <4 x i64> %here, %steps
  %following = add i64 %number, 1
  %more = icmp slt i64 %following, %length
  br i1 %more, label %step, label %done
done:
  ret void
}

; A strided loop takes its operands' addresses, its lengths, its steps and its data, as NumPy's do.
define internal void @inner(ptr %operation, ptr %addresses, ptr %lengths) alwaysinline {
  %function = call ptr @pointer(ptr %operation, i64 2)
  %data = call ptr @pointer(ptr %operation, i64 3)
  %count = call i64 @word(ptr %operation, i64 6)
  %steps = getelementptr i64, ptr %lengths, i64 %count
  call void %function(ptr %addresses, ptr %lengths, ptr %steps, ptr %data)
  ret void
}

; Runs a kernel's tasks on this thread, until none is left. `job` is its operation, frame, numbers and addresses.
define internal void @take_tasks(ptr %job) {
entry:
  %operation = call ptr @pointer(ptr %job, i64 0)
  %frame = call ptr @pointer(ptr %job, i64 1)
  %numbers = call ptr @pointer(ptr %job, i64 2)
  %addresses = call ptr @pointer(ptr %job, i64 3)
  %function = call ptr @pointer(ptr %operation, i64 2)
  %bytes = call i64 @word(ptr %operation, i64 3)
  %roomless = icmp eq i64 %bytes, 0
  br i1 %roomless, label %plain, label %roomy
plain:
  call void %function(ptr %numbers, ptr %frame, ptr null, ptr %addresses)
  ret void
roomy:
  %room = call ptr @PyMem_RawMalloc(i64 %bytes)
  %failed = icmp eq ptr %room, null
  br i1 %failed, label %give_up, label %work
work:
  call void %function(ptr %numbers, ptr %frame, ptr %room, ptr %addresses)
  call void @PyMem_RawFree(ptr %room)
  ret void
give_up:
  store atomic i64 1, ptr %frame monotonic, align 8
  ret void
}

; A worker is 16 words: its state, a lock that wakes it, a lock that it opens when it is done, and its job.
; The states are 0 idle, 1 claimed, 2 offered a job, 3 at work, and 4 awake with its offer withdrawn.
define internal i1 @change(ptr %worker, i64 %old, i64 %new) alwaysinline {
  %outcome = cmpxchg ptr %worker, i64 %old, i64 %new acq_rel acquire
  %changed = extractvalue {i64, i1} %outcome, 1
  ret i1 %changed
}

; Sleeping and waking take tens of microseconds, so a thread first tries for about as long.
define internal void @wait_for(ptr %lock) {
entry:
  br label %try
try:
  %tries = phi i64 [0, %entry], [%following, %missed]
  %blocks = icmp sge i64 %tries, 4000
  %flag = zext i1 %blocks to i32
  %outcome = call i32 @PyThread_acquire_lock(ptr %lock, i32 %flag)
  %acquired = icmp eq i32 %outcome, 1
  br i1 %acquired, label %done, label %missed
missed:
  %following = add i64 %tries, 1
  br label %try
done:
  ret void
}

; What a worker's thread does for ever.
define void @serve(ptr %worker) {
entry:
  %wake = call ptr @pointer(ptr %worker, i64 1)
  %done = call ptr @pointer(ptr %worker, i64 2)
  br label %sleep
sleep:
  call void @wait_for(ptr %wake)
  br label %look
look:
  %offered = call i1 @change(ptr %worker, i64 2, i64 3)
  br i1 %offered, label %work, label %late
late:
  %withdrawn = call i1 @change(ptr %worker, i64 4, i64 0)
  br i1 %withdrawn, label %sleep, label %look
work:
  %job = call ptr @pointer(ptr %worker, i64 3)
  call void @take_tasks(ptr %job)
  call void @PyThread_release_lock(ptr %done)
  br label %sleep
}

; Offers the job to up to `helpers` of the `left` workers from this one on, and then joins in.
; A worker that another call has claimed is passed over, and one that has not begun by the end is not waited for.
define internal void @share(ptr %job, ptr %worker, i64 %left, i64 %helpers) {
entry:
  %none_left = icmp sle i64 %left, 0
  %enough = icmp sle i64 %helpers, 0
  %alone = or i1 %none_left, %enough
  br i1 %alone, label %work, label %claim
work:
  call void @take_tasks(ptr %job)
  ret void
claim:
  %next = getelementptr i64, ptr %worker, i64 16
  %fewer = sub i64 %left, 1
  %awake = call i1 @change(ptr %worker, i64 4, i64 1)
  br i1 %awake, label %offer, label %claim_sleeper
claim_sleeper:
  %asleep = call i1 @change(ptr %worker, i64 0, i64 1)
  br i1 %asleep, label %offer, label %pass
pass:
  call void @share(ptr %job, ptr %next, i64 %fewer, i64 %helpers)
  ret void
offer:
  %job_place = getelementptr i64, ptr %worker, i64 3
  store ptr %job, ptr %job_place
  store atomic i64 2, ptr %worker release, align 8
  br i1 %awake, label %offered, label %wake
wake:
  ; The offer comes first. A woken worker may take this thread's core, and would spin there until it saw one.
  %wake_lock = call ptr @pointer(ptr %worker, i64 1)
  call void @PyThread_release_lock(ptr %wake_lock)
  br label %offered
offered:
  %others = sub i64 %helpers, 1
  call void @share(ptr %job, ptr %next, i64 %fewer, i64 %others)
  %withdrawn = call i1 @change(ptr %worker, i64 2, i64 4)
  br i1 %withdrawn, label %done, label %wait
wait:
  %done_lock = call ptr @pointer(ptr %worker, i64 2)
  call void @wait_for(ptr %done_lock)
  store atomic i64 0, ptr %worker release, align 8
  br label %done
done:
  ret void
}

define internal void @kernel_call(ptr %operation, ptr %frame, ptr %slots) {
  %count = call i64 @word(ptr %operation, i64 4)
  %addresses = alloca i64, i64 %count
  %places = getelementptr i64, ptr %operation, i64 6
  %numbers = call ptr @resolve(ptr %slots, ptr %places, i64 %count, ptr %addresses)
  %tasks = call i64 @word(ptr %operation, i64 5)
  call void @launch(ptr %operation, ptr %frame, ptr %numbers, ptr %addresses, i64 %tasks)
  ret void
}

define internal void @launch(ptr %operation, ptr %frame, ptr %numbers, ptr %addresses, i64 %tasks) {
entry:
  %job = alloca [4 x ptr]
  %one = insertvalue [4 x ptr] poison, ptr %operation, 0
  %two = insertvalue [4 x ptr] %one, ptr %frame, 1
  %three = insertvalue [4 x ptr] %two, ptr %numbers, 2
  %four = insertvalue [4 x ptr] %three, ptr %addresses, 3
  store [4 x ptr] %four, ptr %job
  call void @set(ptr %frame, i64 8, i64 0)
  %threads = call i64 @word(ptr %frame, i64 2)
  %useful = call i64 @llvm.smin.i64(i64 %tasks, i64 %threads)
  %helpers = sub i64 %useful, 1
  %team = call ptr @pointer(ptr %frame, i64 10)
  %has_team = icmp ne ptr %team, null
  %needs_help = icmp sgt i64 %helpers, 0
  %is_for_team = and i1 %has_team, %needs_help
  br i1 %is_for_team, label %by_team, label %by_pool
by_team:
  ; Always the whole team, since OpenMP ends the threads that a smaller one leaves out.
  %members = trunc i64 %threads to i32
  call void %team(ptr @take_tasks, ptr %job, i32 %members, i32 0)
  ret void
by_pool:
  %workers = sub i64 %threads, 1
  %pool = call ptr @pointer(ptr %frame, i64 3)
  call void @share(ptr %job, ptr %pool, i64 %workers, i64 %helpers)
  ret void
}

; Runs tasks of a loop over tiles, on a copy of the frame in `room`. It is called as a kernel is.
; `job` is where the tasks begin in the table, and a flag that is set if one of them needs Python.
define internal void @take_tiles(ptr %operation, ptr %frame, ptr %room, ptr %job) {
entry:
  %length = call i64 @word(ptr %operation, i64 2)
  %task_slot = call i64 @word(ptr %operation, i64 3)
  %tasks = call i64 @word(ptr %operation, i64 4)
  %slot_count = call i64 @word(ptr %operation, i64 5)
  %first_own = call i64 @word(ptr %operation, i64 6)
  %slots = getelementptr i64, ptr %room, i64 16
  %shared_slots = getelementptr i64, ptr %frame, i64 16
  %bytes = shl i64 %slot_count, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %slots, ptr %shared_slots, i64 %bytes, i1 false)
  store <16 x i64> zeroinitializer, ptr %room, align 8
  %table = load ptr, ptr %slots
  %start = load i64, ptr %job
  %past = add i64 %start, %length
  %end = sub i64 %past, 6
  %origin = ptrtoint ptr %frame to i64
  %own_slots = ptrtoint ptr %slots to i64
  call void @set(ptr %room, i64 2, i64 1)
  call void @set(ptr %room, i64 7, i64 %end)
  call void @set(ptr %room, i64 9, i64 %origin)
  call void @set(ptr %slots, i64 1, i64 %own_slots)
  %counter = getelementptr i64, ptr %frame, i64 8
  %flag = getelementptr i64, ptr %job, i64 1
  br label %take
take:
  %task = atomicrmw add ptr %counter, i64 1 monotonic
  %has_failed = load atomic i64, ptr %flag monotonic, align 8
  %is_left = icmp slt i64 %task, %tasks
  %is_well = icmp eq i64 %has_failed, 0
  %goes_on = and i1 %is_left, %is_well
  br i1 %goes_on, label %work, label %done
work:
  call void @set(ptr %slots, i64 %task_slot, i64 %task)
  call void @set(ptr %room, i64 1, i64 %start)
  %status = call i64 @run(ptr %table, ptr %room)
  %ended = icmp eq i64 %status, 0
  br i1 %ended, label %take, label %fail
fail:
  store atomic i64 1, ptr %flag monotonic, align 8
  br label %tidy
tidy:
  %slot = phi i64 [%first_own, %fail], [%following, %tidied]
  %is_own = icmp slt i64 %slot, %slot_count
  br i1 %is_own, label %look, label %done
look:
  %buffer = call ptr @pointer(ptr %slots, i64 %slot)
  %is_held = icmp ne ptr %buffer, null
  br i1 %is_held, label %free, label %tidied
free:
  %block = call ptr @pointer(ptr %buffer, i64 -1)
  call void @PyMem_RawFree(ptr %block)
  br label %tidied
tidied:
  %following = add i64 %slot, 1
  br label %tidy
done:
  ret void
}

; Whether the threads have run all the tasks that begin at `start`.
define internal i1 @share_tiles(ptr %operation, ptr %frame, i64 %start) {
  %as_kernel = alloca [4 x i64]
  %own = alloca [2 x i64]
  %slot_count = call i64 @word(ptr %operation, i64 5)
  %words = add i64 %slot_count, 16
  %bytes = shl i64 %words, 3
  call void @set(ptr %as_kernel, i64 2, i64 ptrtoint (ptr @take_tiles to i64))
  call void @set(ptr %as_kernel, i64 3, i64 %bytes)
  call void @set(ptr %own, i64 0, i64 %start)
  call void @set(ptr %own, i64 1, i64 0)
  %tasks = call i64 @word(ptr %operation, i64 4)
  call void @launch(ptr %as_kernel, ptr %frame, ptr %operation, ptr %own, i64 %tasks)
  %has_failed = call i64 @word(ptr %own, i64 1)
  %is_done = icmp eq i64 %has_failed, 0
  ret i1 %is_done
}

; A buffer starts on a cache line, since sums that straddle two lines can take three times as long.
; The word before it holds the address of its block, for freeing.
; As in NumPy, a buffer of 4 MiB or more asks for huge pages, which spare it most of its page faults.
define internal i64 @allocate(ptr %frame, i64 %bytes, i64 %is_zeroed) {
entry:
  %padded = add i64 %bytes, 64
  %zeroed = icmp ne i64 %is_zeroed, 0
  br i1 %zeroed, label %zeros, label %anything
zeros:
  %clean = call ptr @PyMem_RawCalloc(i64 %padded, i64 1)
  br label %made
anything:
  %dirty = call ptr @PyMem_RawMalloc(i64 %padded)
  br label %made
made:
  %block = phi ptr [%clean, %zeros], [%dirty, %anything]
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %give_up, label %align
give_up:
  ret i64 0
align:
  %start = ptrtoint ptr %block to i64
  %beyond = add i64 %start, 64
  %address = and i64 %beyond, -64
  %buffer = inttoptr i64 %address to ptr
  call void @set(ptr %buffer, i64 -1, i64 %start)
  %madvise = call ptr @pointer(ptr %frame, i64 4)
  %large = icmp sge i64 %bytes, 4194304
  %can = icmp ne ptr %madvise, null
  %advises = and i1 %large, %can
  br i1 %advises, label %advise, label %done
advise:
  %page = and i64 %address, -4096
  call i32 %madvise(i64 %page, i64 %bytes, i32 14)
  br label %done
done:
  ret i64 %address
}

; Returns 0 at the end of the table, -1 if it was stopped or ran out of memory, or else what Python
; is to do before it goes on. `arrays` is a tuple of NumPy arrays, or empty if their slots are filled.
; Python puts the offsets of a tuple's length and items, and of an array's data, in place of the capitals.
define i64 @kernel(ptr %table, ptr %frame, ptr %arrays) {
entry:
  %slots = getelementptr i64, ptr %frame, i64 16
  store ptr %table, ptr %slots
  %second = getelementptr i64, ptr %slots, i64 1
  store ptr %slots, ptr %second
  %length_place = getelementptr i8, ptr %arrays, i64 TUPLE_LENGTH
  %arrays_count = load i64, ptr %length_place
  %items = getelementptr i8, ptr %arrays, i64 TUPLE_ITEMS
  %has_arrays = icmp sgt i64 %arrays_count, 0
  br i1 %has_arrays, label %array, label %begin
array:
  %number = phi i64 [0, %entry], [%following, %array]
  %object = call ptr @pointer(ptr %items, i64 %number)
  %data_place = getelementptr i8, ptr %object, i64 ARRAY_DATA
  %data = load i64, ptr %data_place
  %array_slot = add i64 %number, 2
  call void @set(ptr %slots, i64 %array_slot, i64 %data)
  %following = add i64 %number, 1
  %more = icmp slt i64 %following, %arrays_count
  br i1 %more, label %array, label %begin
begin:
  %status = call i64 @run(ptr %table, ptr %frame)
  ret i64 %status
}

define internal i64 @run(ptr %table, ptr %frame) {
begin:
  %addresses = alloca [4 x i64]
  %slots = getelementptr i64, ptr %frame, i64 16
  %start = call i64 @word(ptr %frame, i64 1)
  br label %fetch

fetch:
  %at = phi i64 [%start, %begin], [%next, %went_on], [%skipped, %skip], [%back, %again]
  %stop = load atomic i64, ptr %frame monotonic, align 8
  %stopped = icmp ne i64 %stop, 0
  br i1 %stopped, label %fail, label %decode
decode:
  %operation = getelementptr i64, ptr %table, i64 %at
  %code = call i64 @word(ptr %operation, i64 0)
  %size = call i64 @word(ptr %operation, i64 1)
  %next = add i64 %at, %size
  %a = call i64 @word(ptr %operation, i64 2)
  %b = call i64 @word(ptr %operation, i64 3)
  %c = call i64 @word(ptr %operation, i64 4)
  %d = call i64 @word(ptr %operation, i64 5)
  %place = getelementptr i64, ptr %operation, i64 3
  switch i64 %code, label %python [
    i64 1, label %strided  i64 2, label %compiled  i64 3, label %allocate  i64 4, label %free
    i64 5, label %view     i64 6, label %skip_if   i64 7, label %repeat    i64 8, label %step
    i64 9, label %swap     i64 10, label %tiles
  ]
python:
  call void @set(ptr %frame, i64 1, i64 %next)
  ret i64 %a
strided:
  %places = getelementptr i64, ptr %operation, i64 7
  %outer = call ptr @resolve(ptr %slots, ptr %places, i64 %c, ptr %addresses)
  call void @nest(ptr %operation, ptr %addresses, ptr %outer, i64 %d)
  br label %went_on
compiled:
  call void @kernel_call(ptr %operation, ptr %frame, ptr %slots)
  br label %went_on
allocate:
  %buffer = call i64 @allocate(ptr %frame, i64 %b, i64 %c)
  call void @set(ptr %slots, i64 %a, i64 %buffer)
  %failed = icmp eq i64 %buffer, 0
  br i1 %failed, label %fail, label %went_on
free:
  %old = call ptr @pointer(ptr %slots, i64 %a)
  %block = call ptr @pointer(ptr %old, i64 -1)
  call void @PyMem_RawFree(ptr %block)
  call void @set(ptr %slots, i64 %a, i64 0)
  br label %went_on
view:
  %whole = call i64 @address(ptr %slots, ptr %place)
  %stride = call i64 @word(ptr %operation, i64 7)
  %second_place = getelementptr i64, ptr %operation, i64 5
  %steps = call i64 @number_at(ptr %slots, ptr %second_place)
  %distance = mul i64 %steps, %stride
  %piece = add i64 %whole, %distance
  call void @set(ptr %slots, i64 %a, i64 %piece)
  br label %went_on
skip_if:
  %flag_address = call i64 @address(ptr %slots, ptr %place)
  %flag_place = inttoptr i64 %flag_address to ptr
  %flag = load i8, ptr %flag_place
  %holds = icmp ne i8 %flag, 0
  br i1 %holds, label %skip, label %went_on
skip:
  %skipped = add i64 %next, %a
  br label %fetch
tiles:
  %are_done = call i1 @share_tiles(ptr %operation, ptr %frame, i64 %next)
  br i1 %are_done, label %skip, label %went_on
repeat:
  %task_end = call i64 @word(ptr %frame, i64 7)
  %is_in_task = icmp ne i64 %task_end, 0
  br i1 %is_in_task, label %in_task, label %advance
in_task:
  %origin = call ptr @pointer(ptr %frame, i64 9)
  %origin_stop = load atomic i64, ptr %origin monotonic, align 8
  %origin_stopped = icmp ne i64 %origin_stop, 0
  br i1 %origin_stopped, label %fail, label %not_stopped
not_stopped:
  %is_task_over = icmp eq i64 %at, %task_end
  br i1 %is_task_over, label %task_over, label %advance
task_over:
  ret i64 0
advance:
  %position = call i64 @word(ptr %slots, i64 %a)
  %advanced = add i64 %position, %b
  %goes_on = icmp slt i64 %advanced, %c
  call void @set(ptr %slots, i64 %a, i64 %advanced)
  br i1 %goes_on, label %again, label %went_on
again:
  %back = sub i64 %at, %d
  br label %fetch
step:
  %limit = call i64 @number_at(ptr %slots, ptr %place)
  %taken = call i64 @word(ptr %slots, i64 %d)
  %is_over = icmp sge i64 %taken, %limit
  br i1 %is_over, label %skip, label %take_step
take_step:
  %now_taken = add i64 %taken, 1
  call void @set(ptr %slots, i64 %d, i64 %now_taken)
  %number_slot = call i64 @word(ptr %operation, i64 6)
  %down = call i64 @word(ptr %operation, i64 7)
  %counts_down = icmp ne i64 %down, 0
  %from_end = sub i64 %limit, %now_taken
  %step_number = select i1 %counts_down, i64 %from_end, i64 %taken
  call void @set(ptr %slots, i64 %number_slot, i64 %step_number)
  %counts = call i64 @word(ptr %operation, i64 8)
  %done = call i64 @word(ptr %frame, i64 6)
  %now_done = add i64 %done, %counts
  call void @set(ptr %frame, i64 6, i64 %now_done)
  br label %went_on
swap:
  %one = call i64 @word(ptr %slots, i64 %a)
  %other = call i64 @word(ptr %slots, i64 %b)
  call void @set(ptr %slots, i64 %a, i64 %other)
  call void @set(ptr %slots, i64 %b, i64 %one)
  br label %went_on
went_on:
  br label %fetch
fail:
  ret i64 -1
}

declare i64 @llvm.smin.i64(i64, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

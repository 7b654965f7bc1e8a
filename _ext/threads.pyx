"""One thread pool for the process.

A job's items are dealt out in equal shares, so that a thread meets the same part of the data in
consecutive steps; whoever finishes first helps with the other shares. Workers spin briefly after a
job, as the next usually follows at once, and then sleep. A job that finds the pool taken runs on
its caller's thread.
"""

from libc.string cimport memset
from posix.signal cimport SIG_SETMASK, sigfillset, sigset_t

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int pthread_atfork(void*, void*, void (*)() noexcept nogil)
    int pthread_sigmask(int, const sigset_t*, sigset_t*)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_broadcast(pthread_cond_t*)
    int sched_yield()

cdef extern from "atomics.h" nogil:
    int64_t atomic_read(int64_t* target)
    void atomic_write(int64_t* target, int64_t value)
    int64_t atomic_add(int64_t* target, int64_t amount)  # returns the old value
    int64_t atomic_swap(int64_t* target, int64_t value)
    void relax()

cdef enum:
    MOST_THREADS = 256
    CHUNKS_A_SHARE = 16
    SHORTEST_CHUNK = 3000  # nanoseconds
    SPIN_TIME = 200000  # nanoseconds

cdef struct Share:
    int64_t next
    int64_t stop
    char own_cache_line[112]

cdef struct Job:
    Task task
    void* context
    int64_t chunk
    int threads

cdef struct Pool:  # a cache line can take 200 ns between cores, so fields are grouped by their use
    Share shares[MOST_THREADS]
    int64_t open_job  # the number of the job that workers may join, or 0
    Job job
    char after_job[88]
    int64_t joined
    char after_joined[120]
    int64_t taken
    int64_t jobs
    int64_t sleepers
    int workers
    pthread_mutex_t mutex
    pthread_cond_t wake

cdef Pool pool


cdef void reset() noexcept nogil:
    """Also runs in a forked child, which has none of the workers."""
    memset(&pool, 0, sizeof(pool))
    pthread_mutex_init(&pool.mutex, NULL)
    pthread_cond_init(&pool.wake, NULL)


reset()
pthread_atfork(NULL, NULL, reset)


cdef void work(int worker) noexcept nogil:
    cdef Job job = pool.job
    cdef Share* share
    cdef int64_t start
    cdef int offset
    for offset in range(job.threads):
        share = &pool.shares[(worker + offset) % job.threads]
        while atomic_read(&share.next) < share.stop:
            start = atomic_add(&share.next, job.chunk)
            if start < share.stop:
                job.task(job.context, start, min(start + job.chunk, share.stop), worker)


cdef inline int64_t job_after(int64_t done) noexcept nogil:
    cdef int64_t job = atomic_read(&pool.open_job)
    return job if job > done else 0


cdef int64_t await_job(int64_t done) noexcept nogil:
    cdef int64_t job, sleep_at = now() + SPIN_TIME
    while True:
        for _ in range(256):
            job = job_after(done)
            if job:
                return job
            relax()
        if now() < sleep_at:
            sched_yield()
            continue
        pthread_mutex_lock(&pool.mutex)
        atomic_add(&pool.sleepers, 1)
        if not job_after(done):
            pthread_cond_wait(&pool.wake, &pool.mutex)
        atomic_add(&pool.sleepers, -1)
        pthread_mutex_unlock(&pool.mutex)
        sleep_at = now() + SPIN_TIME


cdef void* serve(void* number) noexcept nogil:
    cdef int worker = <int><size_t>number
    cdef int64_t job = 0
    while True:
        job = await_job(job)
        # Joining before looking again means that the caller either waits for us or has closed.
        atomic_add(&pool.joined, 1)
        if atomic_read(&pool.open_job) == job and worker < pool.job.threads:
            work(worker)
        atomic_add(&pool.joined, -1)


cdef void hire(int workers) noexcept nogil:
    """Starts workers with signals blocked, so that signals go to threads that Python knows."""
    cdef pthread_t thread
    cdef sigset_t everything, previous
    sigfillset(&everything)
    pthread_sigmask(SIG_SETMASK, &everything, &previous)
    while pool.workers < workers:
        if pthread_create(&thread, NULL, serve, <void*><size_t>(pool.workers + 1)):
            break
        pthread_detach(thread)
        pool.workers += 1
    pthread_sigmask(SIG_SETMASK, &previous, NULL)


cdef void run_on_pool(
    Task task, void* context, int64_t count, double cost, int threads
) noexcept nogil:
    cdef int64_t spins = 0
    cdef int worker
    if atomic_swap(&pool.taken, 1):
        task(context, 0, count, 0)
        return
    threads = <int>min(<double>min(threads, MOST_THREADS, count), 2 * cost / WORTH_SHARING)
    if pool.workers < threads - 1:
        hire(threads - 1)
    cdef int64_t chunk = max(count // (threads * CHUNKS_A_SHARE), 1)
    chunk = max(chunk, <int64_t>(count * SHORTEST_CHUNK / cost))
    for worker in range(threads):
        pool.shares[worker].next = count * worker // threads
        pool.shares[worker].stop = count * (worker + 1) // threads
    pool.jobs += 1
    pool.job = Job(task, context, chunk, threads)
    atomic_write(&pool.open_job, pool.jobs)
    if atomic_read(&pool.sleepers):
        pthread_mutex_lock(&pool.mutex)
        pthread_cond_broadcast(&pool.wake)
        pthread_mutex_unlock(&pool.mutex)
    work(0)
    atomic_write(&pool.open_job, 0)
    while atomic_read(&pool.joined):
        relax()
        spins += 1
        if spins % 1024 == 0:
            sched_yield()
    atomic_write(&pool.taken, 0)

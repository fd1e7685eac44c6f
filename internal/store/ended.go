package store

import "github.com/croft/croft/internal/core/job"

// Ended counts the jobs that are over, by state. It reads only an index.
func (s *Store) Ended() (map[job.State]int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var succeeded, failed, cancelled int
	err := s.row(`SELECT count(*) FILTER (WHERE state = ?), count(*) FILTER (WHERE state = ?), count(*) FILTER (WHERE state = ?)
		FROM jobs INDEXED BY jobs_by_end WHERE ended IS NOT NULL`, args{job.Succeeded, job.Failed, job.Cancelled}, &succeeded, &failed, &cancelled)
	return map[job.State]int{job.Succeeded: succeeded, job.Failed: failed, job.Cancelled: cancelled}, err
}

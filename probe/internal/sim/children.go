package sim

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// serveCreate makes a ConfigMap from a name or a generateName. Generated names sort by age.
func (s *apiServer) serveCreate(w http.ResponseWriter, r *http.Request, req request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	s.mu.Lock()
	req.name = gjson.GetBytes(body, "metadata.name").Str
	if req.name == "" {
		req.name = fmt.Sprintf("%s%06d", gjson.GetBytes(body, "metadata.generateName").Str, s.storage.head())
	}
	taken := s.storage.stored[req.id()] != nil
	o := &object{objectID: req.id(), uid: s.storage.newUID(), created: time.Now(), selected: true}
	if !taken {
		s.store(o.objectID, o)
	}
	s.mu.Unlock()
	if taken {
		refuse(w, http.StatusConflict)
		return
	}
	answer(w, http.StatusCreated, jsonType, objectJSON(o))
}

// serveDelete answers with the object as it was.
func (s *apiServer) serveDelete(w http.ResponseWriter, req request) {
	s.mu.Lock()
	o := s.storage.stored[req.id()]
	if o != nil {
		s.store(o.objectID, nil)
	}
	s.mu.Unlock()
	answerObject(w, o)
}
